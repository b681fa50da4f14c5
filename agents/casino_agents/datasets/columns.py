"""The format of a data set: its version, and the name and the type of each column.

The version, the rules and the number of players are columns, with the same value in every row. They
cost a few bytes that way, and unlike a file's metadata they survive when pandas or another library
filters the rows and saves them again. docs/datasets.md says what each column means.
"""

import pyarrow as pa

from casino_env.encoding.observation import HIDDEN, OBSERVATION_SIZE, PACKED_HISTORY
from casino_env.encoding.packed import VIEW
from casino_env.rules.actions import ACTION_COUNT

DATASET_VERSION = 1
"""Goes up with any change to a column, and so to the layout of an observation or a packed view."""
METADATA_KEY = "casino"
"""The key of the JSON object in a file's metadata that says how the file was made."""
VIEW_BYTES = VIEW.itemsize + PACKED_HISTORY.itemsize

DECISION_COLUMNS = {
    "round": pa.int64(),
    "shuffle": pa.int64(),
    "seat": pa.int8(),
    "step": pa.int16(),
    "agent": pa.string(),
    "observation": pa.list_(pa.float32(), OBSERVATION_SIZE),
    "action_mask": pa.list_(pa.int8(), ACTION_COUNT),
    "action": pa.int16(),
    "move": pa.string(),
    "move_number": pa.int16(),
    "picking": pa.bool_(),
    "reward": pa.float32(),
    "return": pa.float32(),
    "terminated": pa.bool_(),
    # As words, since libraries that convert bytes by way of NumPy cut them off at a zero.
    "view": pa.list_(pa.int64(), VIEW_BYTES // 8),
    "rules": pa.string(),
    "players": pa.int8(),
    "version": pa.int16(),
}
JUDGE_COLUMNS = {
    "legal_moves": pa.list_(pa.string()),
    "move_values": pa.list_(pa.float32()),
    "action_values": pa.list_(pa.float32()),
    "regret": pa.float32(),
    "off_path": pa.bool_(),
}
HIDDEN_COLUMNS = {
    "hidden_hands": pa.list_(pa.string()),
    "hidden_stock": pa.string(),
    "hidden_state": pa.list_(pa.float32(), HIDDEN.itemsize // 4),
    "hidden_seed": pa.int64(),
    "hidden_record": pa.string(),
}


def schema_for(*, judged: bool, hidden: bool) -> pa.Schema:
    """Return the columns of a data set, with or without those of a judge and the hidden ones."""
    further = (JUDGE_COLUMNS if judged else {}) | (HIDDEN_COLUMNS if hidden else {})
    return pa.schema(DECISION_COLUMNS | further)
