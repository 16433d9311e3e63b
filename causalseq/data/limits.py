"""How large a log may be. Each limit is checked before the memory that it guards is taken."""

from causalseq.errors import InputError

ROWS = 200_000_000
CELLS = 2_000_000_000  # 16 GB of float64
COLUMNS = 2_000
EPISODE_STEPS = 2_000_000_000  # Steps are 32-bit integers.
LAG = 100_000
DISCRETE_ACTIONS = 1_000
CATEGORIES = 200
SHEET_ROWS = 1_048_576  # Excel's own limit
FILE_BYTES = 16 * 2**30
EXPRESSION_LENGTH = 1_000
EXPRESSION_DEPTH = 200
HEADER_LINES = 1_000
MAGNITUDE = 1e100  # Products of three such values still fit in a float.


def check_size(rows: int, columns: int) -> None:
    """Refuse a log with too many rows, columns or both."""
    if columns > COLUMNS:
        raise InputError(
            f"The log has {columns:,} columns in use, and the limit is {COLUMNS:,}. "
            "Choose fewer as state, action and extra."
        )
    if rows > ROWS or rows * columns > CELLS:
        raise InputError(
            f"The log has {rows:,} rows of {columns:,} columns, and the limits are {ROWS:,} rows "
            f"and {CELLS:,} values. Use fewer episodes or fewer columns."
        )


def check_unpacked(source: object, size: int) -> None:
    """Refuse an archive that unpacks to too many bytes."""
    if size > FILE_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of {FILE_BYTES >> 30} GiB. Save only the "
            "episodes and columns that you need."
        )


def too_large(source: object) -> InputError:
    """The refusal of a log that is within the limits, but not within this machine's memory."""
    return InputError(
        f"There is not enough memory for {source}. Use fewer episodes or fewer columns."
    )
