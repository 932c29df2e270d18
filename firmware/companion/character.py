"""What Wick is doing: the frame on show, and the notes and head movements still to come."""

from .scenes import GREETING, PETTED, SCENES

NOTE_MS = 110
MOVE_MS = 450
REACTION_MS = 1600


class Character:
    def __init__(self):
        self.name = self.scene = None
        self._request = None
        self._since = self._next_note = self._next_move = self._reacting_until = 0
        self._notes, self._moves = [], []
        self._reaction = None
        self._step = self._scroll = 0

    def enter(self, name, request, again, now):
        """Returns whether the scene starts, as it does `again` and for each new request."""
        if not again and (name, request) == (self.name, self._request):
            return False
        greets = name == "idle" and self.name in ("lost", "unplugged", "sleep")
        self.name, self.scene, self._request, self._since = name, SCENES[name], request, now
        self._notes, self._moves = list(self.scene.notes), list(self.scene.moves)
        self._reaction, self._reacting_until = GREETING, now + REACTION_MS if greets else 0
        return True

    def pet(self, now):
        if self.name != "sleep" and not self._request and now >= self._reacting_until:
            self._reaction, self._reacting_until = PETTED, now + REACTION_MS
            self._notes = list(PETTED.notes)

    def frame(self, now):
        """The animation, its frame, and how far the scenery has scrolled."""
        scene = self._reaction if now < self._reacting_until else self.scene
        step = (now - self._since) // scene.frame_ms
        if scene is SCENES["working"] and step != self._step:
            self._scroll += 1
        self._step = step
        return scene.animation, scene.frames[step % len(scene.frames)], self._scroll

    def due_note(self, now):
        if self._notes and now >= self._next_note:
            self._next_note = now + NOTE_MS
            return self._notes.pop(0)
        return None

    def due_move(self, now):
        if self._moves and now >= self._next_move:
            self._next_move = now + MOVE_MS
            return self._moves.pop(0)
        return None
