"""The table of notes. To add one, write a check in `notes` or `data_notes`, and list it here."""

from cliqueml._answers.notes import data_notes, notes
from cliqueml._note import Note
from cliqueml._result.run import Run
from cliqueml._sweep.sweeper import Answers

#: In the order in which they are printed.
CHECKS = (
    notes.weighted_classes,
    notes.engine_mismatch,
    notes.guessed_classes,
    notes.guessed_outputs,
    notes.only_labels,
    notes.folds_by_time,
    notes.unscored_rows,
    notes.absent_classes,
    notes.few_trees,
    notes.no_skill,
    notes.coarse_outputs,
    notes.certain_chances,
    notes.softmax_scores,
    data_notes.training_rows,
    data_notes.outside_reference,
    data_notes.beyond_training,
    data_notes.leaked_target,
    notes.determined_features,
    notes.poor_conditional_models,
    data_notes.parted_rows,
)


def find_notes(answers: Answers, run: Run) -> tuple[Note, ...]:
    return tuple(note for check in CHECKS if (note := check(answers, run)))
