"""The types of a caller's ids. A graph stores ids as strings, and returns numeric ids as numbers.

A type is identified by its Arrow name, such as "int64" or "string". "" means unspecified.
"""

import attrs
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.columns import Column

TEXT = "string"
INTEGER = "int64"


@attrs.frozen(eq=False)
class IdList:
    """A user's list of ids, with the `name` of its origin and the ids' original `type`."""

    name: str
    text: Column
    type: str = ""


def is_string_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is any of Arrow's string types, or is built on one."""
    return "string" in str(data_type)


def get_number_type(data_type: pa.DataType) -> str:
    """Return the name of a numeric `data_type`, with `INTEGER` for decimals, or else ""."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_decimal(data_type):
        return INTEGER
    is_numeric = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    return str(data_type) if is_numeric else ""


def select_lossless_type(ids: Column, preferred_type: str) -> str:
    """Return the first of `preferred_type`, `INTEGER` and `TEXT` that round-trips all `ids`."""
    if preferred_type in ("", TEXT):
        return TEXT
    for type_name in (preferred_type, INTEGER):
        try:
            if not pc.any(pc.not_equal(ids.cast(type_name).cast(TEXT), ids)).as_py():
                return type_name
        except pa.ArrowException:
            continue
    return TEXT
