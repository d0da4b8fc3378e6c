"""Source text for the most used parts of standard modules that Monty lacks. Each defines `_NAME` in the sandbox."""

UUID_FUNCTION = "_next_uuid"
"""The host makes each UUID, so that a run which is asked again gets the same ones."""

_UUID = """
class _UUID:
    def __init__(self, text):
        self.hex = text.replace("-", "").lower()
        self.int = int(self.hex, 16)
        if len(self.hex) != 32:
            raise ValueError("badly formed hexadecimal UUID string")

    def __str__(self):
        return "-".join([self.hex[:8], self.hex[8:12], self.hex[12:16], self.hex[16:20], self.hex[20:]])

    def __repr__(self):
        return f"UUID('{self}')"

def _uuid4():
    return _UUID(_next_uuid())

class uuid_module:
    def __init__(self):
        self.UUID = _UUID
        self.uuid4 = _uuid4

_uuid = uuid_module()
"""

_CALENDAR = """
from datetime import date as _date

def _isleap(year):
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)

def _monthrange(year, month):
    first = _date(year, month, 1).weekday()
    return first, [31, 29 if _isleap(year) else 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1]

class calendar_module:
    def __init__(self):
        self.isleap = _isleap
        self.monthrange = _monthrange
        self.weekday = lambda year, month, day: _date(year, month, day).weekday()
        self.month_name = [""] + [_date(2001, month, 1).strftime("%B") for month in range(1, 13)]
        self.month_abbr = [name[:3] for name in self.month_name]
        self.day_name = [_date(2001, 1, day).strftime("%A") for day in range(1, 8)]
        self.day_abbr = [name[:3] for name in self.day_name]

_calendar = calendar_module()
"""

_OPERATOR = """
def _itemgetter(*keys):
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple([value[key] for key in keys])

class operator_module:
    def __init__(self):
        self.itemgetter = _itemgetter
        self.add = lambda left, right: left + right
        self.mul = lambda left, right: left * right

_operator = operator_module()
"""

_PPRINT = """
class pprint_module:
    def __init__(self):
        self.pprint = lambda value, **options: print(value)
        self.pformat = lambda value, **options: repr(value)

_pprint = pprint_module()
"""

_STRING = """
class string_module:
    def __init__(self):
        self.digits = "0123456789"
        self.ascii_lowercase = "abcdefghijklmnopqrstuvwxyz"
        self.ascii_uppercase = self.ascii_lowercase.upper()
        self.ascii_letters = self.ascii_lowercase + self.ascii_uppercase

_string = string_module()
"""

STAND_INS = {"uuid": _UUID, "calendar": _CALENDAR, "operator": _OPERATOR, "pprint": _PPRINT, "string": _STRING}
