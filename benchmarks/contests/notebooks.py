"""A plain notebook for each contest: its well-known features, under untuned models.

    python -m benchmarks.contests.notebooks NAME DATA_DIR SUBMISSION

Each function returns the submission's columns after the id, in the test file's order.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_union

from benchmarks.contests.models import predict_probabilities, predict_values
from benchmarks.contests.scoring import CONTESTS


def read_rows(data: Path, target: str | list[str], suffix: str = "") -> tuple:
    """Return the training rows followed by the test rows, and the training labels."""
    train, test = (pd.read_csv(data / f"{part}{suffix}.csv") for part in ("train", "test"))
    return pd.concat([train.drop(columns=target), test], ignore_index=True), train[target]


def count_equals(column: pd.Series) -> pd.Series:
    return column.map(column.value_counts())


def titanic(data: Path) -> pd.Series:
    rows, y = read_rows(data, "Survived")
    title = rows["Name"].str.extract(r", ([^.]+)\.")[0]
    title = title.replace({"Mlle": "Miss", "Ms": "Miss", "Mme": "Mrs"})
    rows["Title"] = title.where(count_equals(title) >= 10, "Rare")
    rows["Age"] = rows["Age"].fillna(rows.groupby(["Title", "Pclass"])["Age"].transform("median"))
    rows["Family"] = rows["SibSp"] + rows["Parch"] + 1
    rows["Alone"] = rows["Family"] == 1
    rows["OnTicket"] = count_equals(rows["Ticket"])
    rows["FareEach"] = rows["Fare"] / rows["OnTicket"]
    rows["Deck"] = rows["Cabin"].str[0]
    rows["SexClass"] = rows["Sex"] + rows["Pclass"].astype(str)
    features = rows.drop(columns=["PassengerId", "Name", "Ticket", "Cabin"])
    return predict_probabilities(features, y).idxmax(axis=1)


def house_prices(data: Path) -> np.ndarray:
    rows, y = read_rows(data, "SalePrice")
    # The data set's author advises leaving out the few huge houses that sold cheaply.
    outliers = y.index[(rows["GrLivArea"][: len(y)] > 4_000) & (y < 300_000)]
    rows, y = rows.drop(outliers).copy(), y.drop(outliers)
    grades = {"Po": 1, "Fa": 2, "TA": 3, "Gd": 4, "Ex": 5}
    for name in rows.select_dtypes(exclude="number"):
        if rows[name].dropna().isin(grades).all():
            rows[name] = rows[name].map(grades).fillna(0)
    rows["MSSubClass"] = rows["MSSubClass"].astype(str)
    rows["TotalSF"] = rows[["TotalBsmtSF", "1stFlrSF", "2ndFlrSF"]].sum(axis=1)
    rows["Baths"] = rows.filter(like="FullBath").sum(axis=1)
    rows["Baths"] += rows.filter(like="HalfBath").sum(axis=1) / 2
    rows["PorchSF"] = rows.filter(regex="Porch|WoodDeck").sum(axis=1)
    rows["Age"] = rows["YrSold"] - rows["YearBuilt"]
    rows["SinceRemodel"] = rows["YrSold"] - rows["YearRemodAdd"]
    return np.expm1(predict_values(rows.drop(columns="Id"), np.log1p(y)))


def spaceship_titanic(data: Path) -> pd.Series:
    rows, y = read_rows(data, "Transported")
    group = rows["PassengerId"].str[:4]
    bills = rows[["RoomService", "FoodCourt", "ShoppingMall", "Spa", "VRDeck"]]
    rows[["Deck", "Number", "Side"]] = rows["Cabin"].str.split("/", expand=True)
    rows["Number"] = rows["Number"].astype(float)
    for name in ("HomePlanet", "Side"):
        rows[name] = rows[name].fillna(rows.groupby(group)[name].transform("first"))
    rows["Group"], rows["InGroup"] = group.astype(int), count_equals(group)
    rows["InCabin"] = count_equals(rows["Cabin"])
    rows["InFamily"] = count_equals(rows["Name"].str.split().str[-1])
    rows["Spent"], rows["SpentNothing"] = bills.sum(axis=1), bills.sum(axis=1) == 0
    rows["Luxury"] = bills[["RoomService", "Spa", "VRDeck"]].sum(axis=1)
    features = rows.drop(columns=["PassengerId", "Cabin", "Name"])
    return predict_probabilities(features, y, group[: len(y)]).idxmax(axis=1)


def disaster_tweets(data: Path) -> np.ndarray:
    rows, y = read_rows(data, "target")
    text = rows["keyword"].fillna("").str.replace("%20", " ") + " " + rows["text"]
    text = text.str.replace(r"https?://\S+", "http", regex=True)
    tfidf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    ).fit(text[: len(y)])
    train, test = tfidf.transform(text[: len(y)]), tfidf.transform(text[len(y) :])
    model = LogisticRegression(solver="liblinear")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    oof = cross_val_predict(model, train, y, cv=folds, method="predict_proba")[:, 1]
    threshold = max(np.arange(0.3, 0.6, 0.02), key=lambda at: f1_score(y, oof > at))
    return (model.fit(train, y).predict_proba(test)[:, 1] > threshold).astype(int)


def telstra(data: Path) -> pd.DataFrame:
    rows, y = read_rows(data, "fault_severity")
    rows["location_number"] = rows["location"].str.split().str[-1].astype(int)
    rows["location_count"] = count_equals(rows["location"])
    log = pd.read_csv(data / "log_feature.csv")
    numbers = log["log_feature"].str.split().str[-1].astype(int)
    tables = [
        log.pivot_table("volume", "id", "log_feature", "sum", fill_value=0),
        log.groupby("id")["volume"].agg(["count", "sum", "min", "mean", "max", "std"]),
        numbers.groupby(log["id"]).agg(["min", "mean", "max"]).add_prefix("feature_"),
    ]
    for name in ("event_type", "resource_type", "severity_type"):
        table = pd.read_csv(data / f"{name}.csv")
        counts = pd.crosstab(table["id"], table[name])
        tables += [counts, counts.sum(axis=1).rename(f"{name}s")]
    features = rows.join(pd.concat(tables, axis=1), on="id").drop(columns=["id", "location"])
    return predict_probabilities(features.rename(columns=lambda n: n.replace(" ", "_")), y)


def zindi_loans(data: Path) -> pd.Series:
    rows, y = read_rows(data, "good_bad_flag", "perf")
    people, loans = (
        pd.concat(pd.read_csv(data / f"{part}{name}.csv") for part in ("train", "test"))
        for name in ("demographics", "prevloans")
    )
    people = people.drop_duplicates("customerid").drop(columns="bank_branch_clients")
    people["birth_year"] = pd.to_datetime(people.pop("birthdate")).dt.year
    dates = loans.filter(like="date").apply(pd.to_datetime)
    loans["days_late"] = (dates["firstrepaiddate"] - dates["firstduedate"]).dt.days
    loans["days_over_term"] = (dates["closeddate"] - dates["approveddate"]).dt.days
    loans["days_over_term"] -= loans["termdays"]
    loans["was_late"] = (loans["days_late"] > 0).astype(int)
    summarised = ["days_late", "days_over_term", "was_late", "loanamount", "termdays"]
    history = loans.sort_values("loannumber").groupby("customerid")[summarised]
    history = history.agg(["mean", "min", "max", "last"])
    history.columns = history.columns.map("_".join)
    rows = rows.merge(people, how="left", on="customerid").join(history, on="customerid")
    rows["interest"] = rows["totaldue"] / rows["loanamount"] - 1
    rows["growth"] = rows["loanamount"] / rows["loanamount_last"]
    rows["referredby"] = rows["referredby"].notna()
    # The real test file's two dates are unreadable.
    features = rows.drop(columns=["customerid", "systemloanid", "approveddate", "creationdate"])
    return predict_probabilities(features, (y == "Good").astype(int)).idxmax(axis=1)


def s3e13_vector_borne_map3(data: Path) -> pd.Series:
    rows, y = read_rows(data, "prognosis")
    symptoms = rows.drop(columns="id")
    kinds = ("pain", "bleed", "inflammation", "loss", "yellow")
    counts = {f"any_{kind}": symptoms.filter(like=kind).sum(axis=1) for kind in kinds}
    probabilities = predict_probabilities(symptoms.assign(**counts, all=symptoms.sum(axis=1)), y)
    return probabilities.apply(lambda row: " ".join(row.nlargest(3).index), axis=1)


def s3e19_course_sales(data: Path) -> np.ndarray:
    """Fit a ridge regression of log sales on dummies and each product's yearly Fourier terms."""
    rows, y = read_rows(data, "num_sold")
    date = pd.to_datetime(rows["date"]).dt
    day = date.month * 100 + date.day
    rows["weekday"], rows["year_end"] = date.weekday, day.where((day >= 1225) | (day <= 105), 0)
    levels = rows[["country", "store", "product", "weekday", "year_end"]].astype(str)
    products = pd.get_dummies(rows["product"]).to_numpy()
    angle = 2 * np.pi * date.dayofyear.to_numpy()[:, None] / 365.25
    waves = [products * wave(k * angle) for k in (1, 2, 3) for wave in (np.sin, np.cos)]
    features = np.hstack([pd.get_dummies(levels), *waves])
    # Sales fell during the lockdowns of spring 2020.
    usual = ~rows["date"][: len(y)].between("2020-03-01", "2020-05-31")
    model = Ridge().fit(features[: len(y)][usual], np.log(y[usual]))
    return np.exp(model.predict(features[len(y) :]))


def s3e26_cirrhosis(data: Path) -> pd.DataFrame:
    rows, y = read_rows(data, "Status")
    rows["AgeAtEnd"] = rows["Age"] + rows["N_Days"]
    rows["Signs"] = (rows[["Ascites", "Hepatomegaly", "Spiders", "Edema"]] != "N").sum(axis=1)
    rows["BilirubinToAlbumin"] = rows["Bilirubin"] / rows["Albumin"]
    rows["SgotToPlatelets"] = rows["SGOT"] / rows["Platelets"]
    return predict_probabilities(rows.drop(columns="id"), y)


def s4e3_steel_plate(data: Path) -> pd.DataFrame:
    faults = list(pd.read_csv(data / "sample_submission.csv", index_col="id"))
    rows, y = read_rows(data, faults)
    rows["Width"] = rows["X_Maximum"] - rows["X_Minimum"]
    rows["Height"] = rows["Y_Maximum"] - rows["Y_Minimum"]
    rows["Luminosity"] = rows["Sum_of_Luminosity"] / rows["Pixels_Areas"]
    rows["Contrast"] = rows["Maximum_of_Luminosity"] - rows["Minimum_of_Luminosity"]
    rows["Compactness"] = rows["Pixels_Areas"] / (rows["X_Perimeter"] + rows["Y_Perimeter"])
    # Hardly any plate has two faults, so one multiclass model serves.
    fault = y.idxmax(axis=1).where(y.any(axis=1), "none")
    return predict_probabilities(rows.drop(columns="id"), fault)[faults]


def s5e7_introverts(data: Path) -> pd.Series:
    rows, y = read_rows(data, "Personality")
    rows["Blanks"] = rows.isna().sum(axis=1)
    return predict_probabilities(rows.drop(columns="id"), y).idxmax(axis=1)


def write_submission(name: str, data: Path, file: Path) -> None:
    sample = pd.read_csv(data / CONTESTS[name].sample, dtype=str, index_col=0)
    pd.DataFrame(np.asarray(globals()[name](data)), sample.index, sample.columns).to_csv(file)


if __name__ == "__main__":
    write_submission(sys.argv[1], *map(Path, sys.argv[2:]))
