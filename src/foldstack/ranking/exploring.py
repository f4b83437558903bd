"""step=eda for logs: the tables that are made from them are studied as if they had been given."""

from dataclasses import replace

from foldstack.command import Command, Result
from foldstack.eda.step import explore
from foldstack.runs import folders
from foldstack.tables.id_values import value_name


def explore_logs(given: Command) -> Result:
    command = given.with_data()
    competition, folder = command.competition, command.files
    files = {role: folder.main_file(role) for role in ("train", "test")}
    frames = {role: raw.table({})["table"] for role, raw in files.items() if raw}
    copies = map(value_name, competition.id or ())
    as_tables = competition.model_copy(
        update={"types": {}, "test": False, "exclude": (*competition.exclude, *copies)}
    )
    result = explore(replace(command.with_settings(competition=as_tables), frames=frames))
    recorded = given if command.demo and given.competition.data_dir is None else command
    assert result.folder is not None
    folders.write_config(result.folder, recorded.settings.model_copy(update={"models": {}}))
    return result
