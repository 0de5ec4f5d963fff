"""Patterns for numbers and dates, and for the column names that imply a role or graph kind."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from rpdlc.adapters.tabular.column_names import parse_column_name
from rpdlc.domain.graph.kind_detection import KindHint

# The roles for `has_role`. Each pattern matches the result of `normalize_name`.
WEIGHT = re.compile("(?:edge)?weights?|value|strength|rating|sign|count")
TIME = re.compile("time(?:stamp|set)?|date(?:time)?|year|since|created(?:at)?")
LABEL = re.compile("(?:edge|link)?label|(?:is|has)(?:link|edge|linked)|linked|exists|truth")
ROW_NUMBER = re.compile("|unnamed0|index(?:level0)?|row(?:id|number|name)?s?|(?:edge|link|pair)id")

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "\\n")
"""The lowercase spellings of a missing value."""
NUMBER_PATTERN = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
DATE_PATTERN = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ T].*)?|\d\d?:\d\d(?::\d\d.*)?"

_Words = tuple[str, ...]

_MAX_PAIRED_COLUMNS = 200
_HEAD_WORDS = {
    WEIGHT: re.compile("weights?|rating|strength"),
    TIME: re.compile("time(?:stamp)?|date"),
}
"""The words that imply a role as the last word of any compound name, as in Book-Rating."""
_ID_WORD = "(?:id|idx|index|name|key|no|number|code)s?"
_NUMBER_CELL = re.compile(NUMBER_PATTERN)
_VALUE_CELL = re.compile(f"{NUMBER_PATTERN}|{DATE_PATTERN}")
_SOURCE_WORD = "source|src|from|sender|origin|follower|ego|caller|citing|start"
_TARGET_WORD = (
    "target|tgt|trg|dst|dest|destination|to|receiver|recipient|followee|followed|alter|callee|"
    "cited|end"
)
_ENTITY_WORD = (
    "(?:node|vertex|user|person|people|member|actor|author|account|character|employee|student|"
    "customer|contact|friend|neighbou?r|partner|player|protein|gene|item|page|airport|city|id|"
    "name|label|idx|index|key|no)s?"
)
_ENDPOINT_WORD = re.compile(f"(?P<source>{_SOURCE_WORD})|{_TARGET_WORD}")
_ENDPOINT_NAME = re.compile(
    f"(?:{_ENTITY_WORD})*(?:(?P<source>{_SOURCE_WORD})|{_TARGET_WORD})(?:{_ENTITY_WORD})*"
)
"""Normalized names such as source, fromnodeid or userto."""
_NUMBERED_NAME = re.compile(
    f"(?P<prefix>(?:{_ENTITY_WORD})+)(?:(?P<source>[1a])|[2b])(?P<suffix>(?:{_ENTITY_WORD})?)"
)
"""Normalized names such as node1, user2id or proteina."""
_COMMON_NAME = re.compile(
    f"(?:{_ENTITY_WORD}|{_SOURCE_WORD}|{_TARGET_WORD}|first|second|other|left|right|head|tail|"
    "parent|child|subject|object|following|knows|candidate|manager|colleague|coauthor|connection|"
    "col(?:umn)?|var|field|type)+[0-9ab]?(?:id)?|[abuvijxy]|[vxnpc][0-9]"
)
_DIRECTED_SOURCE_WORD = (
    "follower|fan|subscriber|sender|caller|citing|citer|trust[eo]r|rater|voter|payer|lender|"
    "retweeter|replier|mentioner|nominator|endorser"
)
_DIRECTED_TARGET_WORD = (
    "followee|followed|following|follows|receiver|recipient|callee|cited|cites|trustee|trusted|"
    "trusts|ratee|payee|borrower|retweeted|mentioned|nominee|endorsee"
)
_ENDPOINT_ROLE = re.compile(
    f"(?:{_ENTITY_WORD}|paper)*"
    f"(?:(?P<directed_source>{_DIRECTED_SOURCE_WORD})|(?P<directed_target>{_DIRECTED_TARGET_WORD})"
    f"|(?P<source>{_SOURCE_WORD})|{_TARGET_WORD})s?"
    f"(?:{_ENTITY_WORD}|paper)*"
)
"""Any name of an endpoint. The `directed_` groups, such as follower, imply a directed graph."""
_USER_STEM = re.compile(
    "(?:user|customer|client|buyer|shopper|visitor|reviewer|reader|viewer|listener|member|"
    "person|people|student|author|actor|employee|developer|player|patient|account|session)s?"
)
_ITEM_STEM = re.compile(
    "(?:item|product|sku|asin|isbn|movie|film|book|song|track|artist|album|video|game|app|anime|"
    "article|paper|post|story|news|recipe|business|venue|place|poi|location|restaurant|hotel|"
    "event|group|club|course|project|repo|repository|job|tag|topic|subreddit|page)s?"
)
_PEER_STEM = re.compile(
    "(?:friend|neighbou?r|partner|contact|colleague|coauthor|connection|knows|manager|candidate|"
    "other|peer|parent|child|first|second|left|right|head|tail).*"
)


def normalize_name(name: str) -> str:
    """Join the words of a column name, without its case, punctuation and type."""
    return _join_words(parse_column_name(name).words)


def _join_words(words: Sequence[str]) -> str:
    return "".join(words)[:40]  # the limit bounds the backtracking of the patterns


def has_role(role: re.Pattern[str], name: str) -> bool:
    """Return whether `name` implies `role`: `WEIGHT`, `TIME`, `LABEL` or `ROW_NUMBER`."""
    return _is_role_name(role, name) or _has_role_head(role, name)


def _is_role_name(role: re.Pattern[str], name: str) -> bool:
    parsed = parse_column_name(name)
    if role.fullmatch(_join_words(parsed.words)):
        return True
    return bool(role.fullmatch(_join_words(parsed.local_words))) and not _describes_endpoint(name)


def _has_role_head(role: re.Pattern[str], name: str) -> bool:
    words = parse_column_name(name).local_words
    if not (words and role in _HEAD_WORDS and _HEAD_WORDS[role].fullmatch(words[-1])):
        return False
    return role is TIME or not _describes_endpoint(name)


def _describes_endpoint(name: str) -> bool:
    """Return whether a column describes a node and not the edge, as source_rating does."""
    return any(map(_ENDPOINT_WORD.fullmatch, parse_column_name(name).words))


def find_node_id_column(names: Sequence[str]) -> int | None:
    """Return the index of the column named id, or else node, in a node table."""
    words = [normalize_name(name) for name in names]
    return next((words.index(word) for word in ("id", "node") if word in words), None)


def list_non_row_number_columns(names: Sequence[str]) -> list[int]:
    """Return the indices of the `names` that do not denote row numbers."""
    return [i for i, name in enumerate(names) if not ROW_NUMBER.fullmatch(normalize_name(name))]


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with a decimal point or a decimal comma."""
    return _NUMBER_CELL.fullmatch(cell) is not None


def is_number_or_date(cell: str) -> bool:
    """Return whether `cell` is a number, a date or a time of day."""
    return _VALUE_CELL.fullmatch(cell) is not None


def are_all_numbers(cells: Iterable[str]) -> bool:
    """Return whether `cells` has a number, and otherwise only missing values."""
    return {is_number(cell) for cell in cells if cell.lower() not in MISSING} == {True}


def are_all_numbers_or_dates(cells: Iterable[str]) -> bool:
    """Return whether `cells` has a number or a date, and otherwise only missing values."""
    non_missing = (cell for cell in cells if cell.lower() not in MISSING)
    return is_number_or_date(next(non_missing, "")) and all(map(is_number_or_date, non_missing))


def is_common_column_name(name: str) -> bool:
    """Return whether `name` is a usual name of an id, weight, time or label column."""
    roles = (WEIGHT, TIME, LABEL)
    return bool(_COMMON_NAME.fullmatch(normalize_name(name))) or any(
        has_role(role, name) for role in roles
    )


def may_name_ids(name: str) -> bool:
    """Return whether `name` does not imply a weight, time, label or row number."""
    return not any(has_role(role, name) for role in (WEIGHT, TIME, LABEL, ROW_NUMBER))


def is_entity_name(name: str) -> bool:
    """Return whether `name` ends in the word id, or consists of words such as user or node."""
    words = parse_column_name(name).words
    return words[-1:] == ("id",) or bool(re.fullmatch(f"(?:{_ENTITY_WORD})+", _join_words(words)))


def _get_name_stem(name: str) -> str:
    """Return `name` without its id suffix or number: user for user_id, userName or user2."""
    words = [word for word in parse_column_name(name).words if not word.isdecimal()]
    if len(words) > 1 and words[-1] in ("a", "b"):
        words.pop()
    return re.sub(f"(?<=.){_ID_WORD}$", "", _join_words(words))


def _remove_common_prefix(first: _Words, second: _Words) -> tuple[_Words, _Words]:
    word_pairs = zip(first, second, strict=False)
    length = len(list(takewhile(lambda pair: pair[0] == pair[1], word_pairs)))
    return first[length:], second[length:]


def _remove_common_affixes(first: _Words, second: _Words) -> tuple[_Words, _Words]:
    first, second = _remove_common_prefix(first, second)
    first_reversed, second_reversed = _remove_common_prefix(first[::-1], second[::-1])
    return first_reversed[::-1], second_reversed[::-1]


def _list_name_variants(first: str, second: str) -> list[tuple[str, str]]:
    """Return two names as written, without their qualifiers, and without their common affixes."""
    first_name, second_name = parse_column_name(first), parse_column_name(second)
    variants = [(first, second)]
    for first_words, second_words in (
        (first_name.local_words, second_name.local_words),
        _remove_common_affixes(first_name.words, second_name.words),
    ):
        if first_words and second_words and first_words != second_words:
            variants.append(("_".join(first_words), "_".join(second_words)))
    return variants


def _get_endpoint_order(name: str) -> int:
    """Return -1 for the name of a source, 1 for that of a target, and 0 for any other."""
    match = _ENDPOINT_ROLE.fullmatch(normalize_name(name))
    if match is None:
        return 0
    return -1 if match["directed_source"] or match["source"] else 1


def are_reversed(first: str, second: str) -> bool:
    """Return whether the names have the target before the source, as followee and follower do."""
    return any(
        _get_endpoint_order(left) > _get_endpoint_order(right)
        for left, right in _list_name_variants(first, second)
    )


def are_user_and_item(first: str, second: str) -> bool:
    """Return whether `first` names users, such as customer_id, and `second` names items."""
    return any(
        _USER_STEM.fullmatch(_get_name_stem(left)) and _ITEM_STEM.fullmatch(_get_name_stem(right))
        for left, right in _list_name_variants(first, second)
    )


def infer_kind_hint(first: str, second: str) -> KindHint:
    """Return what the names of the two endpoint columns imply about the graph's kind."""
    first_space, second_space = (parse_column_name(name).id_space for name in (first, second))
    if first_space or second_space:
        return KindHint.UNIPARTITE if first_space == second_space else KindHint.BIPARTITE
    if are_user_and_item(first, second) or are_user_and_item(second, first):
        return KindHint.BIPARTITE
    hints = map(_infer_variant_hint, _list_name_variants(first, second))
    return next(
        (hint for hint in hints if hint is not KindHint.AMBIGUOUS_NAMES), KindHint.AMBIGUOUS_NAMES
    )


def _infer_variant_hint(names: tuple[str, str]) -> KindHint:
    roles = [_ENDPOINT_ROLE.fullmatch(normalize_name(name)) for name in names]
    stems = [_get_name_stem(name) for name in names]
    if any(map(_ITEM_STEM.fullmatch, stems)) and any(roles):
        return KindHint.AMBIGUOUS_NAMES  # such as follower and page
    if any(role and (role["directed_source"] or role["directed_target"]) for role in roles):
        return KindHint.DIRECTED
    if any(roles) or max(map(len, stems)) < 2 or {*stems} <= {"column", "col", "var", "field"}:
        return KindHint.NONE
    if stems[0] == stems[1] or find_paired_names(names) or any(map(_PEER_STEM.fullmatch, stems)):
        return KindHint.UNIPARTITE
    return KindHint.AMBIGUOUS_NAMES


def find_column(role: re.Pattern[str], names: Sequence[str]) -> int | None:
    """Return the index of the shortest of `names` that implies `role`."""
    return find_column_among(role, names, range(len(names)))


def find_column_among(
    role: re.Pattern[str], names: Sequence[str], columns: Iterable[int]
) -> int | None:
    """Return the one of `columns` with the shortest name of `role`.

    A compound name counts only if it is the only one: white_rating and black_rating are no weights.
    """
    matches = [column for column in columns if has_role(role, names[column])]
    exact = [column for column in matches if _is_role_name(role, names[column])]
    if exact or len(matches) != 1:
        return min(exact, key=lambda column: len(normalize_name(names[column])), default=None)
    return matches[0]


def find_column_by_name(
    name: str | None, names: Sequence[str], columns: Sequence[int]
) -> int | None:
    """Return the one of `columns` that is named `name`, or else has the same words."""
    if not name:
        return None
    for normalize in (str, normalize_name):
        for column in columns:
            if normalize(names[column]) == normalize(name):
                return column
    return None


def find_paired_names(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return the (source, target) indices of names such as from and to, or node1 and node2.

    Pairs with the name source come first, and then those with the shortest names.
    """
    names = names[:_MAX_PAIRED_COLUMNS]
    normalized_names = [normalize_name(name) for name in names]
    # The columns of a pair have equal keys: the remainder of a numbered name, or else "".
    source_keys: dict[int, str] = {}
    target_keys: dict[int, str] = {}
    for column, name in enumerate(normalized_names):
        if match := _ENDPOINT_NAME.fullmatch(name):
            key = ""
        elif match := _NUMBERED_NAME.fullmatch(name):
            key = match["prefix"] + match["suffix"]
        else:
            continue
        keys = source_keys if match["source"] else target_keys
        keys[column] = key
    pairs = [
        (source, target)
        for source, source_key in source_keys.items()
        for target, target_key in target_keys.items()
        if source_key == target_key
    ]

    def get_sort_key(pair: tuple[int, int]) -> tuple[bool, int]:
        source_name, target_name = (normalized_names[column] for column in pair)
        return source_name != "source", len(source_name) + len(target_name)

    return sorted(pairs or _pair_compound_names(names), key=get_sort_key)


def _pair_compound_names(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pair names that differ only in a word for an endpoint: start_station_id, end_station_id.

    They must end in a word for an id, or in source and target: valid_from and end_lat hold no ids.
    """
    sources: dict[object, int] = {}
    targets: dict[object, int] = {}
    for column, name in enumerate(names):
        words = parse_column_name(name).words
        if words and re.fullmatch(f"{_ID_WORD}|source|src|target|tgt|dst", words[-1]):
            for index, word in enumerate(words):
                if match := _ENDPOINT_WORD.fullmatch(word):
                    columns = sources if match["source"] else targets
                    columns[words[:index], words[index + 1 :]] = column
    return [(column, targets[key]) for key, column in sources.items() if key in targets]
