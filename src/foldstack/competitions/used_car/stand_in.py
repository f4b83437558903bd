"""Generated listings in the official format: single spaces, empty cells, `-` and month 00."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.stand_in_draws import Draws, make_table, pick
from foldstack.competitions.stand_in_files import write_files

SIZES = {
    "used_car_train_20200313.csv": 150_000,
    "used_car_testA_20200313.csv": 50_000,
    "used_car_testB_20200421.csv": 50_000,
}
MODELS, BRANDS, MEASURES = 248, 40, 15
LISTED_IN = 2016
# These anonymous measures follow the price, by these factors.
LOADINGS = {0: 1.5, 3: -1.8, 8: 0.9, 12: 1.4}


def write(folder: Path, scale: float, seed: int = 0) -> None:
    _, test_a, _ = write_files(folder, SIZES, scale, seed, _draw_listings, "price", separator=" ")
    make_table(SaleID=np.array(test_a), price=0).write_csv(folder / "used_car_sample_submit.csv")


def _draw_listings(draw: Draws, numbers: np.ndarray) -> pl.DataFrame:
    model = (MODELS * draw.uniform() ** 3).astype(np.int64)
    # A model's prestige is arbitrary, but the same in every file.
    prestige = 0.3 * np.sin(7 * model) + 0.3 * np.cos(11 * (model % BRANDS))
    year, month = draw.normal(2003.5, 5).clip(1991, 2015).astype(np.int64), draw.between(1, 12)
    age = LISTED_IN - year - month / 12
    power = draw.amount(110 * np.exp(prestige / 2), 0.35, step=1).astype(np.int64)
    kilometer = np.ceil(draw.amount(1.5 * age + 1, 0.4, step=0.5)).clip(0.5, 15)
    damaged, condition = draw.flag(0.114), draw.normal()
    worth = prestige + 0.9 * np.log(power / 110) - 0.13 * (age - 12) - 0.02 * (kilometer - 12)
    worth += 0.45 * condition - 0.5 * damaged
    measures = {f"v_{n}": draw.normal(LOADINGS.get(n, 0) * worth) for n in range(MEASURES)}
    measures |= {"v_0": measures["v_0"] + 44, "v_14": draw.normal(condition, 0.2)}
    return make_table(
        SaleID=numbers,
        name=np.where(draw.chance(0.4), 40 * model + draw.between(0, 39), draw.between(0, 196_812)),
        regDate=10_000 * year + 100 * month * draw.flag(0.93) + draw.between(1, 12),
        model=model.astype(np.float64),
        brand=model % BRANDS,
        bodyType=draw.sometimes(0.97, _draw_codes(draw, 414, 353, 303, 135, 96, 76, 65, 13)),
        fuelType=draw.sometimes(0.942, _draw_codes(draw, 917, 470, 22, 3, 1, 0.5, 0.4)),
        gearbox=draw.sometimes(0.96, _draw_codes(draw, 78, 22)),
        power=power * draw.level({0: 8.6, 1: 91.3, 10: 0.1}).to_numpy(),
        kilometer=kilometer,
        notRepairedDamage=pick(draw.chance(0.838), pl.Series(damaged * 1.0).cast(pl.String), "-"),
        regionCode=(8_120 * draw.uniform() ** 2).astype(np.int64),
        seller=draw.flag(1 / 150_000),
        offerType=0,
        creatDate=10_000 * LISTED_IN + 100 * draw.level({3: 84, 4: 16}) + draw.between(1, 30),
        price=draw.amount(3_300 * np.exp(worth), 0.15, step=10).clip(11, 99_999).astype(np.int64),
        **measures,
    )


def _draw_codes(draw: Draws, *weights: float) -> pl.Series:
    """Draw the codes 0.0, 1.0 and so on, as the official file writes them, with these weights."""
    return draw.level({float(code): weight for code, weight in enumerate(weights)})
