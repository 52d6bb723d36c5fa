"""Notes in words for a reader without statistics. The analyst's section has them in full."""

from collections.abc import Iterable

from cliqueml._answers.formatting import listed
from cliqueml._note import SAVED, Note

#: By the note's kind. ``{}`` stands for its features.
_PLAIN = {
    "no_skill": "The model's error is no lower than that of a constant guess, so these findings "
    "may say little about the data.",
    "leaked_target": "The answer itself may be hidden in {}. If so, the model will do worse in use "
    "than it does here.",
    "duplicate_rows": "Some rows appear more than once, which makes the model look better, and "
    "features more important, than they are.",
    "training_rows": "The model learnt from these very rows, so it looks better here than it will "
    "on new ones.",
    "time_order": "The model saw rows from just before and after those it was tested on, so it may "
    "do worse on later rows than it does here.",
    "collinear_features": "Some features are near-copies of others ({}). They share the credit, "
    "and one can reverse another's direction.",
    "determined_features": "The other features already tell nearly everything about {}, so there "
    "is little to add. A low figure does not mean useless.",
    "outside_reference": "Many rows have values of {} unlike those that the model knows. It may be "
    "guessing there.",
    "extreme_grid_values": "A few extreme values inflate the importance of {}.",
    "shifted_probabilities": "The model's chances for a rare class are too high on average, which "
    "can distort the ranking.",
    "beyond_training": "The model was asked about values of {} far from those that it learnt from, "
    "which can inflate the importance.",
    "only_labels": "The model gave only its decisions, and no chances, so the sizes here are coarse.",
    "other_order": "The model may have been given its columns in the wrong order.",
    "softmax_scores": "A feature can raise a class's score and still lower its chance, if it raises "
    "another class's score more.",
    "missing_offset": "Predictions are for one unit of exposure, and not for each row's own.",
    "absent_classes": "A class is so rare that the model was at times tested on it without having "
    "seen it.",
    "borrowed_significance": "The model relies on {}, but similar features might do the same job.",
    "doubtful_p_values": "For {}, the test of whether it is real may be too lenient.",
    "other_targets": "The two runs have different targets, so their errors may not compare.",
}


def plain(notes: Iterable[Note]) -> list[str]:
    """Word the notes that bear on a reader's trust. An old file's are shown as they were saved."""
    found = []
    for note in notes:
        if note.kind in _PLAIN:
            found.append(_PLAIN[note.kind].format(listed(note.features or ["a feature"])))
        elif note.kind == SAVED:
            found.append(str(note))
    return found
