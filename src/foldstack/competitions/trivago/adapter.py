"""Converting trivago's RecSys Challenge 2019 log to searches, events and cars (here, hotels)."""

import polars as pl

CLICK_OUT = "clickout item"


def tables(log: pl.DataFrame, train_share: float = 0.7) -> dict[str, pl.DataFrame]:
    """Split the log. A search is a click-out on a shown item; the latest sessions are the test."""
    starts = log.group_by("session_id").agg(pl.min("timestamp")).sort("timestamp", "session_id")
    in_test = starts["session_id"].slice(int(train_share * starts.height))
    item, shown = pl.col("reference").cast(pl.String), pl.col("impressions").str.split("|")
    is_search = (pl.col("action_type") == CLICK_OUT) & item.is_in(shown)
    log = log.with_columns(
        renter_id="session_id",
        # Many actions share a second, and the step says which came first.
        time=(pl.col("timestamp") * 10**6 + pl.col("step")).cast(pl.Datetime("us")),
        search_id=pl.when(is_search).then(pl.format("{}-{}-{}", "session_id", "timestamp", "step")),
        car_id=pl.when(pl.col("action_type").str.contains("item")).then(item),
        private=pl.col("session_id").is_in(in_test.implode()),
    )
    searches = log.drop_nulls("search_id").rename({"impressions": "shown", "city": "market"})
    kept = ["search_id", "renter_id", "time", "shown", "prices", "device"]
    hotels = searches.sort("time").select("market", car_id=pl.col("shown").str.split("|"))
    return {
        "train": searches.filter(~pl.col("private")).select(kept),
        "test": searches.filter("private").select(kept),
        "events": log.select(
            "renter_id", "time", "car_id", "search_id", "private", action="action_type"
        ),
        "cars": hotels.explode("car_id").unique("car_id", keep="first", maintain_order=True),
    }
