"""The sentences that the command and the report share."""

from cliqueml._result import evidence, pushes
from cliqueml._result.contents import Contents
from cliqueml._result.figures import joined

_MOST_PAIRS = 5


def pair_findings(pairs: Contents) -> list[str]:
    """Describe the clear pairs, and name those that lead without passing the test."""
    clear = evidence.clear_pairs(pairs)
    sentences = [pushes.pair_sentence(pairs, pairs.position(name)) for name in clear[:_MOST_PAIRS]]
    if not sentences:
        return ["No pair of features clearly works together."]
    leaders = pairs.ranking.head(3)
    leading = leaders.index[leaders.ci_low > 0]
    unsure = [pairs.title(pairs.position(name)) for name in leading if name not in clear]
    if unsure:
        sentences.append(
            f"The model also leans on {joined(unsure)}, but the test cannot tell that from the features' own effects."
        )
    return sentences
