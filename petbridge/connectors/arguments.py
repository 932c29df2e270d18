"""A vendor's command line: taking the prompt out of it, and making it resume a conversation.

`arguments` are always the words after the program's name. No I/O.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from petbridge.connectors.history import is_id


class Argument(NamedTuple):
    option: str  # empty for a word that stands alone
    words: tuple[str, ...]  # as they were given, the option's value included


class CommandLine(Struct, frozen=True, kw_only=True):
    """What a program's `--help` says. Each string is a list of names, parted by spaces."""

    # The words that resume a conversation, before its id.
    resume: str
    # Options by the values that they take: none, one, one if there is one, and all that follow.
    switches: str = ""
    valued: str = ""
    optional: str = ""
    variadic: str = ""
    # Options that give the prompt, or a part of it.
    prompt_options: str = ""
    # Whether a word that stands alone is the prompt, as opposed to a folder or the like.
    bare_prompt: bool = True
    # Options that choose a conversation or make a place for a new one, so apply only once.
    once: str = ""
    # Subcommands that open a conversation by an id that follows, unless `latest` is given.
    reopening: str = ""
    latest: str = ""
    # Options and subcommands that run one prompt with no terminal, and all other subcommands.
    headless: str = ""
    subcommands: str = ""

    def without_prompt(self, arguments: Sequence[str]) -> tuple[str, ...]:
        """The same launch with no prompt, which is safe to store."""
        given = list(self.split(arguments))
        kept = self._bare_words_to_keep(given)
        given = [a for n, a in enumerate(given) if a.option or n in kept]
        return _words(given, leaving_out=self.prompt_options)

    def resuming(self, arguments: Sequence[str], conversation: str) -> tuple[str, ...] | None:
        """The same flags, for that conversation. None if the launch opened none in a terminal."""
        if not (is_id(conversation) and self.opens_a_terminal(arguments)):
            return None
        given = list(self.split(self.without_prompt(arguments)))
        command = self.subcommand(given)
        flags = [argument for argument in given if argument.option or not command]
        return (*self.resume.split(), conversation, *_words(flags, leaving_out=self.once))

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
            name = word.partition("=")[0] if word.startswith("--") else word[:2]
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
        # An option that is newer than this table is given one word, but never a sentence.
        return int(option in self.optional.split() or len(following[0].split()) == 1)


def _is_option(word: str) -> bool:
    """A prompt may begin with a dash too, as a list does."""
    return word.startswith("-") and word != "-" and len(word.partition("=")[0].split()) == 1


def _words(given: list[Argument], leaving_out: str) -> tuple[str, ...]:
    kept = [argument for argument in given if argument.option not in leaving_out.split()]
    if kept and kept[-1].option == "--":
        kept.pop()
    return tuple(word for argument in kept for word in argument.words)
