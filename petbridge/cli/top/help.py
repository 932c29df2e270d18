"""The list of keys, for `?` and `--help`."""

KEYS_WIDTH = 10
KEYS = (
    ("↑ ↓ k j", "choose an agent"),
    ("enter", "attach to its session; Ctrl-\\ comes back"),
    ("g", "go to its tmux pane or session"),
    ("p", "prompt it; Ctrl-J breaks a line"),
    ("i  x", "interrupt its turn; stop it"),
    ("s  r", "start an agent; resume one"),
    ("d  D  c", "its diff; what is new; comment on a line"),
    ("u  U", "undo its last turn; redo"),
    ("L  F", "land its work; land it with --fix"),
    ("R  H  C", "release its queue; hand it off; fork it"),
    ("l  f  $", "the log; search conversations; usage"),
    ("y  n  N", "allow, deny, or deny with a reason"),
    ("tab  1-9", "answer a question or a menu"),
    ("]", "its next request"),
    ("v", "show its screen, or its last reply"),
    ("space", "page on; also PgUp, PgDn, J, K, Home, End"),
    ("/", "filter the list; Esc clears the filter"),
    ("a  A", "mark its notifications read; everyone's"),
    ("b", "set its inbox busy, or available again"),
    ("?  q", "this list; quit"),
)
