"""Teaching a student, and examining it on sources that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import PREDICT_ROWS, spans
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PLAIN_COLUMNS, PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.distillation.inputs import StudentInputs
from pzazz.methods.distillation.lessons import Lessons, lesson_loss, varied
from pzazz.methods.distillation.student import GAUSSIANS, LOSS_LOGIT, Student
from pzazz.methods.folds import held_out_rows
from pzazz.methods.network.training import Examples, Schedule, initial_layers, train_network

MIN_SOURCES = 1000
MAX_LOSS = 0.02  # in the mean NLL of all sources
_AIM = 0.016
_MAX_OWN_LOSS = 0.15  # that it may expect on any one source
_MAX_UNFLAGGED = 0.002  # the share of all sources whose flags may be missed
_MIN_SHARE = 0.5  # of the sources; a student that takes fewer saves too little
_HELD_OUT, _MAX_HELD_OUT = 0.25, 10_000
_MAX_PATTERN_LOSS = 0.03  # on the sources with one pattern of gaps, as a whole tile may have
_MIN_PATTERN_SHARE, _MIN_PATTERN_TESTS = 0.01, 20
_RARE, _MARGIN = 1e-4, 0.3
_COPIES = 200_000
_HIDDEN = (128,) * 5
_SCHEDULE = Schedule(steps=30_000, dropout=0, rate=4e-3, decay=0.02)


@dataclass(frozen=True)
class Exam:
    """A student and its teacher together, against the teacher alone, on unseen sources.

    Attributes
    ----------
    share : float
        Of the sources, for which the student vouches.
    loss : float
        The rise in the mean NLL, if the teacher's PDFs are true.
    unflagged : float
        The share of the sources that lose a flag.
    """

    share: float
    loss: float
    unflagged: float

    @property
    def is_passed(self) -> bool:
        """Whether the student is worth keeping."""
        is_faithful = self.loss < MAX_LOSS and self.unflagged <= _MAX_UNFLAGGED
        return is_faithful and self.share >= _MIN_SHARE


def distil(
    teacher: Model, sample: Catalog, rng: np.random.Generator, length: float = 1
) -> tuple[Student | None, str]:
    """A student of `teacher` for sources like `sample`, if one passes; and what to say of it.

    `length` is a factor on the number of copies and of steps.
    """
    sample = sample[sample.measured.any(1)]
    if len(sample) < MIN_SOURCES:
        return None, f"The model was not distilled: that needs {MIN_SOURCES:,} target sources."
    first = teacher.predict(sample[:PREDICT_ROWS])
    if not _is_teachable(first):
        return None, "The model was not distilled: no network could give this method's columns."

    is_held_out = held_out_rows(sample, min(_HELD_OUT, _MAX_HELD_OUT / len(sample)), rng)
    student = _taught(teacher, first, sample[~is_held_out], rng, length)
    unseen = sample[is_held_out]
    is_first_half = held_out_rows(unseen, 0.5, rng)
    student = _made_cautious(student, teacher, unseen[is_first_half])
    exam = examine(student, teacher, unseen[~is_first_half])
    outcome = (
        f"vouches for {exam.share:.0%} of unseen target sources, raises the mean NLL by "
        f"{exam.loss:.3f}, and misses a flag on {exam.unflagged:.2%}"
    )
    if not exam.is_passed:
        return None, f"The model was not distilled: its student {outcome}."
    return student, (
        f"The model was distilled into a small network, for speed. It {outcome}. The column "
        "`distilled` marks its PDFs; the other sources take the exact path."
    )


def examine(student: Student, teacher: Model, sources: Catalog) -> Exam:
    """Set them against the teacher alone."""
    exact = teacher.predict(sources)
    outputs, vouches = student.judge(sources)
    loss = np.where(vouches, _divergence(exact.mass, student.mass(outputs)), 0)
    is_flagged = exact.flagged(Flag.STAR, exact.diagnostics.get("p_star", 0) > 0.5).flags > 0
    return Exam(vouches.mean(), loss.mean(), (is_flagged & vouches).mean())


def _is_teachable(pdfs: PDFs) -> bool:
    columns = pdfs.diagnostics.values()
    are_numbers = all(column.dtype.kind == "f" and np.isfinite(column).all() for column in columns)
    return are_numbers and pdfs.column_rules == PLAIN_COLUMNS and "z_phot" not in pdfs.diagnostics


def _taught(
    teacher: Model, first: PDFs, sample: Catalog, rng: np.random.Generator, length: float
) -> Student:
    """`first` are some of the teacher's PDFs, for their grid and columns."""
    sources = Catalog.concatenate([sample, varied(sample, round(length * _COPIES), rng)])
    chunks = list(spans(len(sources), PREDICT_ROWS))
    parts = parallel_map(
        lambda job: Lessons.of(teacher.predict(sources[job[0]]), job[1]),
        list(zip(chunks, rng.spawn(len(chunks)), strict=True)),
    )
    lessons = Lessons(*map(np.concatenate, zip(*parts, strict=True)))

    center, scale = lessons.nodes.mean(), lessons.nodes.std()
    plain = lessons.diagnostics[~lessons.is_flagged]
    low, high = plain.min(0, initial=0), plain.max(0, initial=0)
    labels = Lessons(
        (lessons.nodes - center) / scale,
        lessons.log_density + np.log(scale),
        lessons.is_flagged,
        (lessons.diagnostics - low) / (high - low + 1e-9),
    )
    inputs = StudentInputs.fit(sample)
    x, y = inputs(sources), np.column_stack(labels).astype(np.float32)

    *layers, (weights, biases) = initial_layers(
        [x.shape[1], *_HIDDEN, 3 * GAUSSIANS], labels.nodes, rng
    )
    others = 2 + len(first.diagnostics)
    layers.append((np.pad(weights, ((0, 0), (0, others))), np.pad(biases, (0, others))))
    schedule = replace(_SCHEDULE, steps=round(length * _SCHEDULE.steps))
    examples = Examples(x, y, np.ones(len(x)))
    trained = train_network(layers, examples, np.arange(len(x)), schedule, rng, lesson_loss)
    input_range = _familiar_range(x, x[: len(sample)])
    patterns, counts = np.unique(inputs.patterns(sample), return_counts=True)
    patterns = patterns[counts >= _MIN_PATTERN_SHARE * len(sample)]
    edges = (np.log1p(first.grid.edges) - center) / scale
    ranges = dict(zip(first.diagnostics, np.column_stack([low, high]), strict=True))
    return Student(inputs, tuple(trained), edges, input_range, patterns, ranges)


def _familiar_range(taught: Array, real: Array) -> Array:
    """Near the real sources' inputs, less any that only a handful of lessons had."""
    low, high = np.quantile(taught, [_RARE, 1 - _RARE], axis=0, method="nearest")
    low, high = np.maximum(low, real.min(0) - _MARGIN), np.minimum(high, real.max(0) + _MARGIN)
    return np.array([low - 1e-3, high + 1e-3])  # for rounding


def _made_cautious(student: Student, teacher: Model, sources: Catalog) -> Student:
    """It gives up the sources on which it expects to lose most, until it meets the aim.

    Then it gives up each pattern of gaps that it has not shown itself good at.
    """
    outputs, vouches = student.judge(sources)
    loss = np.where(vouches, _divergence(teacher.predict(sources).mass, student.mass(outputs)), 0)
    order = np.argsort(outputs[:, LOSS_LOGIT])
    kept = order[np.cumsum(loss[order]) <= _AIM * len(sources)]
    limit = min(outputs[kept, LOSS_LOGIT].max(initial=-50), logit(_MAX_OWN_LOSS))
    vouches &= outputs[:, LOSS_LOGIT] <= limit
    patterns = student.inputs.patterns(sources)
    tests = (loss[vouches & (patterns == pattern)] for pattern in student.patterns)
    is_learnt = [len(own) >= _MIN_PATTERN_TESTS and own.mean() < _MAX_PATTERN_LOSS for own in tests]
    learnt = student.patterns[np.array(is_learnt, bool)]
    return replace(student, patterns=learnt, max_loss_logit=float(limit))


def _divergence(exact: Array, mass: Array) -> Array:
    """sum P ln(P / Q) for each source."""
    return (exact * np.log((exact + 1e-9) / (mass + 1e-9))).sum(1)
