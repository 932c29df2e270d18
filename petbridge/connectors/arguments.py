"""A vendor's command line: taking the prompt out of it, and making it resume a conversation.

`arguments` are always the words after the program's name. No I/O.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from petbridge.connectors.row_fields import is_id


class Argument(NamedTuple):
    option: str  # empty for a positional argument
    words: tuple[str, ...]  # as they were given, the option's value included


class CommandLine(Struct, frozen=True, kw_only=True):
    """A program's options, as its `--help` lists them. Each string is space-separated names."""

    # The arguments that resume a conversation. Its id follows them.
    resume: str
    # The arguments that fork a conversation, with {} for its id. Empty if the program cannot fork.
    fork: str = ""
    # Options that set the working folder.
    folder: str = ""
    # Options grouped by how many values they take: none, one, at most one, and any number.
    switches: str = ""
    valued: str = ""
    optional: str = ""
    variadic: str = ""
    # Options that give the prompt, or a part of it.
    prompt_options: str = ""
    # Whether a positional argument is the prompt, as opposed to a folder or the like.
    bare_prompt: bool = True
    # Options that choose a conversation or set up a new one, so a relaunch must not repeat them.
    once: str = ""
    # Subcommands that open a conversation by an id that follows, unless `latest` is given.
    reopening: str = ""
    latest: str = ""
    # Options and subcommands that run one prompt with no terminal, and all other subcommands.
    headless: str = ""
    subcommands: str = ""
    # For each of the profile's `modes`, the options that bring it back, as `changing` takes them.
    modes: Mapping[str, Mapping[str, str | None]] = {}

    def without_prompt(self, arguments: Sequence[str]) -> tuple[str, ...]:
        """Returns the arguments without the prompt, so that they are safe to store."""
        given = list(self.split(arguments))
        kept = self._bare_words_to_keep(given)
        given = [a for n, a in enumerate(given) if a.option or n in kept]
        return _words(given, leaving_out=self.prompt_options)

    def resuming(self, arguments: Sequence[str], conversation: str) -> tuple[str, ...] | None:
        """Returns arguments that resume `conversation` with the same flags.

        None if the id is invalid, or the original launch was not interactive.
        """
        if not (is_id(conversation) and self.opens_a_terminal(arguments)):
            return None
        return (*self.resume.split(), conversation, *self._lasting(arguments, self.once))

    def forking(self, arguments: Sequence[str], conversation: str) -> tuple[str, ...] | None:
        """Returns arguments that fork `conversation` into another folder, with the same flags."""
        if not (self.fork and is_id(conversation) and self.opens_a_terminal(arguments)):
            return None
        return (*self.fork.format(conversation).split(), *self.afresh(arguments))

    def afresh(self, arguments: Sequence[str]) -> tuple[str, ...]:
        """Returns the same flags, for a new conversation in another folder."""
        return self._lasting(arguments, f"{self.once} {self.folder}")

    def _lasting(self, arguments: Sequence[str], leaving_out: str) -> tuple[str, ...]:
        given = list(self.split(self.without_prompt(arguments)))
        command = self.subcommand(given)
        return _words([each for each in given if each.option or not command], leaving_out)

    def changing(
        self, arguments: Sequence[str], options: Mapping[str, str | None]
    ) -> tuple[str, ...]:
        """Returns the arguments with `options` set. A value of "" is a switch; None removes."""
        kept = _words(list(self.split(arguments)), leaving_out=" ".join(options))
        given = ((name, value) for name, value in options.items() if value is not None)
        return (*kept, *(word for pair in given for word in pair if word))

    def in_mode(self, arguments: Sequence[str], mode: str) -> tuple[str, ...]:
        """`mode` is as in `SessionInfo`. If it is empty or unknown, the arguments are kept."""
        for name in mode.split():
            arguments = self.changing(arguments, self.modes.get(name, {}))
        return tuple(arguments)

    def opens_a_terminal(self, arguments: Sequence[str]) -> bool:
        given = list(self.split(self.without_prompt(arguments)))
        names = {self.subcommand(given), *(argument.option for argument in given)}
        return not names & {*self.headless.split(), *self.subcommands.split()}

    def subcommand(self, given: list[Argument]) -> str:
        first = next((a.words[0] for a in given if a.option in ("", "--")), "")
        known = f"{self.reopening} {self.headless} {self.subcommands}".split()
        return first if first in known else ""

    def _bare_words_to_keep(self, given: list[Argument]) -> list[int]:
        places = [place for place, argument in enumerate(given) if not argument.option]
        command = self.subcommand(given)
        if command in self.reopening.split():
            has_id = all(argument.option != self.latest for argument in given)
            return places[: 1 + has_id]
        if command in self.headless.split():
            return places[:1]
        return places if command or not self.bare_prompt else []

    def split(self, arguments: Sequence[str]) -> Iterator[Argument]:
        rest = list(arguments)
        while rest:
            word = rest.pop(0)
            if word == "--":
                yield Argument("--", (word,))
                yield from (Argument("", (each,)) for each in rest)
                return
            # Pi has options of several letters after one dash, such as -nt.
            is_whole = word.startswith("--") or word in f"{self.switches} {self.valued}".split()
            name = word.partition("=")[0] if is_whole else word[:2]
            if not _is_option(word):
                yield Argument("", (word,))
            elif name == word:
                count = self._value_count(name, rest)
                yield Argument(name, (word, *rest[:count]))
                del rest[:count]
            elif len(name) == 2 and name in self.switches.split() and word[2].isalpha():
                rest[:0] = [name, f"-{word[2:]}"]  # -cd is -c -d
            else:
                yield Argument(name, (word,))

    def _value_count(self, option: str, following: list[str]) -> int:
        if option in self.valued.split():
            return 1
        bare = next((n for n, word in enumerate(following) if _is_option(word)), len(following))
        if option in self.variadic.split():
            return bare
        if option in self.switches.split() or not bare:
            return 0
        # Assume that an option missing from this table takes a one-word value, never a sentence.
        return int(option in self.optional.split() or len(following[0].split()) == 1)


def _is_option(word: str) -> bool:
    """A leading dash is not enough: a prompt may begin with one too, as in a bullet list."""
    return word.startswith("-") and word != "-" and len(word.partition("=")[0].split()) == 1


def _words(given: list[Argument], leaving_out: str) -> tuple[str, ...]:
    kept = [argument for argument in given if argument.option not in leaving_out.split()]
    if kept and kept[-1].option == "--":
        kept.pop()
    return tuple(word for argument in kept for word in argument.words)
