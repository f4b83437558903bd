"""docs/configuration.md against the models that check the settings."""

import re
from inspect import signature
from typing import get_args, get_origin

import yaml

import foldstack
from foldstack.commands.settings import SHORTHANDS, Settings, Step
from foldstack.config.competition import Competition, LogSource
from foldstack.config.models import ModelSpec
from foldstack.config.spec import Spec
from foldstack.ranking.log_options import LogOptions
from manual import pages
from toy import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
RUN, COMPETITION = PAGE.split("\n## The competition\n")
# These choose or load YAML, and are gone by the time that the settings are checked.
COMPOSING = {"model", "preset", "experiment", "config"}


def fields(model):
    """By key, with the class that declares each, so that a shared one is explained once."""
    found = fields(LogOptions) if model is LogSource else {}
    for name, field in model.model_fields.items():
        owner = next(c for c in model.__mro__ if name in vars(c).get("__annotations__", ()))
        found[field.alias or name] = (owner.__name__, name), field
    return found


def parts_of(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def section(field):
    models = (part for part in parts_of(field.annotation) if isinstance(part, type))
    return next((model for model in models if issubclass(model, Spec)), None)


def every_field(model):
    for identity, field in fields(model).values():
        yield identity
        yield from every_field(inner) if (inner := section(field)) else ()


def path_of(key, model):
    """The fields that a dotted key goes through. A KeyError says that there is no such key."""
    names, path = key.split("."), []
    if names[0] == "model" or (names[0] == "preset" and len(names) > 1):
        model, names = ModelSpec, names[1 if names[0] == "model" else 2 :]
    while names:
        if model and model.model_config["extra"] == "allow" and names[0] == "params":
            break
        path.append(fields(model or Spec)[names.pop(0)])
        model = section(field := path[-1][1])
        if names and get_origin(field.annotation) is dict:
            names.pop(0)
    return path


def explained():
    """Each key in the first column of a table of keys, with its model and its stated default."""
    for text, model in ((RUN, Settings), (COMPETITION, Competition)):
        for table in re.findall(r"\| key \| meaning \| default \|\n.*\n((?:\|.*\n)+)", text):
            for row in table.splitlines():
                keys, meaning, default = (c.strip() for c in re.split(r"(?<!\\)\|", row)[1:-1])
                assert meaning, row
                yield from ((key, model, default) for key in re.findall("`(.+?)`", keys))


def test_every_key_is_explained_and_no_other():
    paths = [path_of(key, model) for key, model, _ in explained() if key not in COMPOSING]
    assert {identity for path in paths for identity, _ in path} == set(every_field(Settings))
    assert {key for key, *_ in explained()} >= COMPOSING


def test_defaults_that_are_given_as_values_are_the_real_ones():
    stated = [
        (key, path_of(key, model)[-1][1].default, default.strip("`").replace(",", ""))
        for key, model, default in explained()
        if key not in COMPOSING and re.fullmatch(r"[\d.,]+|`[\w-]+`", default)
    ]
    assert len(stated) > 40
    assert [(key, real) for key, real, text in stated if real != yaml.safe_load(text)] == []


def test_the_steps_and_the_keys_that_stand_alone_are_all_listed():
    alone = re.search(r"may also be given alone, as `.*?`:(.*?)\n\n", PAGE, re.DOTALL)[1]
    assert sorted(re.findall("`(.+?)`", alone)) == sorted(SHORTHANDS)
    steps = re.search(r"\| `step=` \| does \|\n.*\n((?:\|.*\n)+)", PAGE)[1]
    named = [re.findall("`(.+?)`", row.split("|")[1]) for row in steps.splitlines()]
    assert sorted(step for row in named for step in row) == sorted(get_args(Step))


def test_overrides_in_sentences_and_tables_name_real_keys():
    spans = [span.content for page in pages.PAGES for span in pages.spans(page, "code_inline")]
    words = [w for span in spans if re.match(r"'?[a-z_.]+=", span) for w in span.split()]
    keys = {found[1] for word in words if (found := re.match(r"'?([a-z][\w.]*)=(?!=)", word))}
    assert len(keys) > 30
    # Excel's sep=; is a line of a file, and foldstack.run has keywords of its own.
    for key in keys - COMPOSING - {"sep", *signature(foldstack.run).parameters}:
        path_of(key, Competition if key.partition(".")[0] in SHORTHANDS else Settings)
