"""Configs of sequence models, and sequences that end with their test."""

from itertools import count

from support.scripted import AN_HOUR

START, END = {"sequence_start": True}, {"sequence_end": True}
NOT_ACTIVE = "must specify the START flag on the first request of the sequence"
_ids = count(1000)


def control(kind, values="int32_false_true: [0, 1]"):
    """A control input, such as INSTART."""
    return f'control_input {{ name: "IN{kind}" control {{ kind: CONTROL_SEQUENCE_{kind} {values} }} }}'


def sequence_batching(*lines, idle=AN_HOUR):
    return f"sequence_batching {{ max_sequence_idle_microseconds: {idle} {' '.join(lines)} }}"


def assert_not_active(reply):
    assert (reply.status, NOT_ACTIVE in reply.error) == ("INVALID_ARGUMENT", True), reply


class Sequences:
    """`with Sequences(caller) as sequences`. A sequence is the options that name it in a call."""

    def __init__(self, caller):
        self._caller = caller
        self._made = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        ends = [
            self._caller.start(model, inputs, **sequence, **END) for model, inputs, sequence in self._made
        ]
        for end in ends:  # Those that had ended are refused.
            end.result()

    def new(self, model, inputs=((0,),), id=None):
        """One that has not started. `inputs` serve to end it."""
        self._made.append((model, inputs, {"sequence_id": id or next(_ids)}))
        return self._made[-1][-1]

    def started(self, model, count):
        """That many, started one after the other."""
        made = [self.new(model) for _ in range(count)]
        for sequence in made:
            assert self._caller.infer(model, [[0]], **sequence, **START)["OUT0"] == [[0]]
        return made
