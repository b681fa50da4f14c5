"""The low-level interface: all that `casino_agents` uses of this package beyond its public names.

It also covers `BatchEnv.core`, `Game.core` and `Game.from_core`. Compiled code checks no index, and
any of this may change from release to release.
"""

# For compiled agents: the decorators, the records of a game, and the kernels of the rules.
from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.layout import HISTORY_SHAPE, OBSERVATION_SIZE, OBSERVATION_VERSION
from casino_env.encoding.packed import PackedViews, pack_views, unpack_view
from casino_env.encoding.turn import (
    NO_OPENING,
    TURN,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    picked_after,
    read_mask,
    richest_after,
    take_action,
)
from casino_env.envs.batch_core import BatchCore
from casino_env.envs.batch_kernels import derive_seeds
from casino_env.envs.stepping import LEDGER, RICHEST, WITH_PICKS
from casino_env.game.retrace import positions_of_round
from casino_env.jit import entry, kernel, scratch
from casino_env.rules.actions import (
    ACTION_COUNT,
    BUILD,
    CAPTURE,
    FINISH,
    FIRST_BUILD,
    FIRST_CAPTURE,
    FIRST_PICK,
    MAX_LEGAL_ACTIONS,
    STOP,
    TRAIL,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    ACES,
    BIG_CASINO,
    DECK,
    DECK_SIZE,
    HIGH_ACE,
    LITTLE_CASINO,
    NUMERALS,
    RANKS,
    SPADES,
    TEN,
    Cards,
    Values,
    card_points,
    cards_with_pips,
    count,
    has,
    highest,
    lowest,
    pips,
    pips_among,
    richer,
    subset_sums,
    total_pips,
    without_lowest,
    worth,
)
from casino_env.rules.groups import group_values, groupable_cards, richest_grouping, tally
from casino_env.rules.hidden import conceal, could_hold, sample_hidden
from casino_env.rules.holding import capture_value, held_values
from casino_env.rules.journal import PAGE, note_move, play_move, start_page
from casino_env.rules.legality import is_legal, richest_table
from casino_env.rules.listing import TOO_MANY, list_moves, list_openings
from casino_env.rules.notation import CARD_NAMES, spell
from casino_env.rules.options import (
    MAX_HAND_SIZE,
    MAX_MOVES,
    MAX_PLAYERS,
    MIN_PLAYERS,
    PRESETS,
    as_rules,
    deck_of,
    moves_per_round,
    top_of_deck,
)
from casino_env.rules.play import apply_move, close_round, is_round_over, is_sweep
from casino_env.rules.rng import (
    FIRST_DERIVED_SEED,
    MAX_SEED,
    Stream,
    below,
    derive_seed,
    derived_seed,
    scramble,
    shuffle,
    uniform,
)
from casino_env.rules.scoring import (
    MOST_CARDS_POINTS,
    SOURCES,
    certain_points,
    round_points,
    side_pile,
    side_sweeps,
)
from casino_env.rules.state import (
    NOBODY,
    STATE,
    Array,
    State,
    States,
    cards_in_hands,
    copy_records,
    is_multiple,
    moves_made,
    pick_records,
    rules_of,
    seat_after,
    side_count,
    side_of,
    stock_size,
    swap_seats,
    table_cards,
    unseen_cards,
)

# isort: split
# For adapters and front ends: between those records and `Game`, `Move`, text and pictures.
from casino_env.encoding.draft import Draft, action_id, history_of, observe_seat
from casino_env.encoding.history import pack_pasts
from casino_env.encoding.validation import CHOOSING, PLAYING_ON, VALUING, field_at, require_readable
from casino_env.envs import aec_kernels
from casino_env.envs.batch_arrays import flags, numbers_between, whole_numbers
from casino_env.envs.rendering import Renderer
from casino_env.envs.rewards import MARGIN, pay_for_round
from casino_env.envs.settings import ENVIRONMENT_VERSION, reset_options
from casino_env.envs.spaces import action_space, observation_space
from casino_env.game import engine
from casino_env.game.engine import Core
from casino_env.game.explain import duty_for, refusal
from casino_env.game.fields import read_rules
from casino_env.game.game import check_seed, game_from_state
from casino_env.game.legal import MAX_LISTED_MOVES
from casino_env.game.move import as_move, decode_move, encode_move, items_among
from casino_env.game.picture.move import MOVE_HEIGHT, draw_move
from casino_env.game.picture.svg import SvgWriter, to_svg
from casino_env.game.picture.table import draw_table
from casino_env.game.pointing import builds_meant
from casino_env.game.seat_names import SeatNames
from casino_env.game.situation import EPISODES, Episode, Situation
from casino_env.rules.description import counted, headline, topics

# isort: split
# For all that takes a user's input: checks, errors and files.
from casino_env.errors import (
    CasinoWarning,
    int_if_whole,
    require_choice,
    require_flag,
    require_integer,
    require_version,
    shown,
    unknown,
    warn,
)
from casino_env.files import (
    BACKSLASH_ADVICE,
    FilePath,
    as_path,
    read_text,
    with_home,
    write_atomically,
    write_text,
)
from casino_env.locks import Guarded, exclusive
from casino_env.memory import check_memory
