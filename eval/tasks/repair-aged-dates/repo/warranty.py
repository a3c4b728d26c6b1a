from datetime import date, timedelta

COVER = timedelta(days=365)


def days_left(bought, today=None):
    today = today or date.today()
    return max((bought + COVER - today).days, 0)


def status(bought, today=None):
    left = days_left(bought, today)
    if left == 0:
        return "expired"
    return "ending soon" if left <= 30 else "covered"
