"""Running an explanation's passes and sketches on a model."""

from collections.abc import Callable

from whymask.fse import patches, targets
from whymask.fse.explanation import Explanation, Subject
from whymask.fse.fills import Scene
from whymask.fse.passes import Draws, Passes, run_passes
from whymask.fse.plans import Plan
from whymask.fse.sketches import Sketches, patches_a_side, run_sketches
from whymask.fse.windows import GRID, Indices
from whymask.geometry import Bytes, Floats, Size
from whymask.images import Photo
from whymask.models import Model
from whymask.options import ExplanationOptions

BATCHES_A_SHARD = 32
SKETCHES_A_SHARD = 768
"""Of the default window, or any that touches as few patches."""
RunShard = Callable[[Subject, Model, Draws], Passes | Sketches]


def plan_of(model: Model, options: ExplanationOptions) -> Plan:
    return Plan(options, model.card.sketch is not None)


def _scene(subject: Subject, model: Model) -> Scene:
    return Scene(model.view(subject.photo), model.card.input, subject.options)


def passes_a_shard(subject: Subject, model: Model, draws: Draws) -> int:
    """A few seconds of work. Larger inputs get fewer passes."""
    if draws.sketched:
        count = patches_a_side(_scene(subject, model), model.sketcher.side)
        return SKETCHES_A_SHARD * 2**2 // count**2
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
) -> Passes | Sketches:
    """`before_batch` runs in threads that end with this call. It may raise to stop the work."""

    def predict(inputs: Floats) -> Floats:
        before_batch()
        return model.logits(inputs, explaining=True)

    def sketch(changes: Floats, places: Indices) -> Floats:
        before_batch()
        return model.sketcher.falls(state, changes, places)

    scene = _scene(subject, model)
    target = targets.weights(subject.options.target, subject.logits, subject.size)
    with patches.one_thread():
        if draws.sketched:
            state = model.sketcher.state(scene.input, target)
            return run_sketches(sketch, scene, draws, model.sketcher.side, model.lanes)
        batch = model.session(explaining=True).batch
        return run_passes(predict, scene, draws, subject.logits, target, batch, model.lanes)


def explain(
    photo: Photo,
    model: Model,
    options: ExplanationOptions,
    on_progress: Callable[[float], None] = lambda _: None,
    run_shard: RunShard = run_draws,
) -> Explanation:
    """The whole explanation, in this process. `on_progress` gets the share done, from 0 to 1."""
    subject, plan = subject_of(photo.reduced, photo.size, model, options), plan_of(model, options)
    explanation = Explanation(subject, options.target)
    while draws := plan.next_round(explanation.estimate):
        for part in draws.split(passes_a_shard(subject, model, draws)):
            explanation = explanation.plus([run_shard(subject, model, part)])
            on_progress(plan.share(explanation.passes, explanation.sketches))
    return explanation
