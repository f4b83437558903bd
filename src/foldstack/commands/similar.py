"""step=similar: for one car or all, list the most similar cars in its market that are free."""

from foldstack.commands.command import Command
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.data import stand_in
from foldstack.ranking.log_folder import LogFolder
from foldstack.ranking.log_options import parse_log_options
from foldstack.ranking.similar_lists import list_similar_cars
from foldstack.runs.writer import check_name_is_free

LISTS = "similar.csv"
ROWS_PRINTED = 12
OWNERS = {
    (True, True): "both",
    (True, False): "car",
    (False, True): "similar",
    (False, False): "neither",
}


def run(command: Command) -> StepResult:
    settings, terminal = command.settings, command.terminal
    parse_log_options(settings.competition)  # It refuses a competition that has no logs.
    check_name_is_free(command.folders.runs, settings.run)
    folder = command.open_folder()
    assert isinstance(folder, LogFolder)
    table = list_similar_cars(folder, settings.similar)
    wanted = len(folder.all_logs.cars) if settings.similar.car is None else 1
    listed = table["car_id"].n_unique()
    learned = table.filter("car_has_own_vector")["car_id"].n_unique()
    counts = {"cars": wanted, "cars_with_a_list": listed, "cars_with_own_vector": learned}
    scores = record_scores(command, step="similar", **counts)
    path = record_run(command, folder.competition, scores, lambda to: table.write_csv(to / LISTS))
    rows = [
        [car, str(rank), other, f"{cosine:.3f}", f"{distance:.3f}", OWNERS[ours, theirs]]
        for car, rank, other, cosine, distance, ours, theirs in table[:ROWS_PRINTED].rows()
    ]
    terminal.table([*table.columns[:4], "distance", "own vector"], rows)
    if learned < listed:
        terminal.note(
            f"{listed - learned:,} of the {listed:,} cars with a list have too few clicks for a "
            "vector of their own, and borrow one. Equal cosines are ordered by attributes."
        )
    if listed < wanted:
        terminal.note(
            f"{wanted - listed:,} of {wanted:,} cars have no list: they have no market, no clicks "
            "and no comparable car nearby, or nothing else in their market is free."
        )
    terminal.say("Wrote", str(path / LISTS))
    if command.location.is_generated:
        terminal.note(stand_in.LABEL)
    return Result(path, scores, table=table)
