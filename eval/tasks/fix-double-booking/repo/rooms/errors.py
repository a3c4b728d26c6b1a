class BadRequest(Exception):
    pass


class Conflict(Exception):
    pass
