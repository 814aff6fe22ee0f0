"""Running an explanation's passes on a model."""

from collections.abc import Callable

from whymask.fse import patches, plans, targets
from whymask.fse.explanation import Explanation, Subject
from whymask.fse.fills import Scene
from whymask.fse.passes import Draws, Passes, run_passes
from whymask.fse.windows import GRID
from whymask.geometry import Bytes, Floats, Size
from whymask.images import Photo
from whymask.models import Model
from whymask.options import ExplanationOptions

BATCHES_A_SHARD = 32


def passes_a_shard(model: Model) -> int:
    """A few seconds of work. Larger inputs get fewer passes."""
    width, height = model.card.input.size
    batches = max(1, min(BATCHES_A_SHARD, BATCHES_A_SHARD * GRID**2 // (width * height)))
    return batches * model.session(explaining=True).batch


def subject_of(photo: Bytes, size: Size, model: Model, options: ExplanationOptions) -> Subject:
    """The unmasked pass. `photo` is the reduced copy of a photo of `size`."""
    logits = model.predict(photo, explaining=True)
    targets.weights(options.target, logits, size)
    return Subject(options, size, photo, model.card.input.size, logits)


def run_draws(
    subject: Subject, model: Model, draws: Draws, before_batch: Callable[[], None] = lambda: None
) -> Passes:
    """`before_batch` may raise to stop the work."""

    def predict(inputs: Floats) -> Floats:
        before_batch()
        return model.logits(inputs, explaining=True)

    scene = Scene(model.view(subject.photo), model.card.input, subject.options)
    target = targets.weights(subject.options.target, subject.logits, subject.size)
    batch = model.session(explaining=True).batch
    with patches.one_thread():
        return run_passes(predict, scene, draws, subject.logits, target, batch, model.lanes)


def explain(
    photo: Photo,
    model: Model,
    options: ExplanationOptions,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Explanation:
    """The whole explanation, in this process. `on_progress` gets the passes so far."""
    subject = subject_of(photo.reduced, photo.size, model, options)
    explanation = Explanation(subject, options.target)
    while draws := plans.next_round(options, explanation.survey):
        for part in draws.split(passes_a_shard(model)):
            explanation = explanation.plus([run_draws(subject, model, part)])
            on_progress(explanation.passes)
    return explanation
