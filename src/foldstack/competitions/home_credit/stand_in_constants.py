"""The levels and spans that several of Home Credit's stand-in tables share."""

WEEKDAYS = {
    "MONDAY": 16, "TUESDAY": 17, "WEDNESDAY": 17, "THURSDAY": 16, "FRIDAY": 16, "SATURDAY": 12,
    "SUNDAY": 6,
}  # fmt: skip
COMPANY = {
    "Unaccompanied": 81, "Family": 13, "Spouse, partner": 3.9, "Children": 1, "Other_B": 0.6,
    "Other_A": 0.3, "Group of people": 0.1,
}  # fmt: skip
HISTORY_DAYS = 2922
HISTORY_MONTHS = 96
