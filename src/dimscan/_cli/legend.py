"""What the abbreviations in a printed table stand for."""

from collections.abc import Iterable

_MEANINGS = {
    "SMI": "scaled mutual information",
    "SPN": "nearest-neighbour alignment",
    "BMMI": "binary maximum mutual information, of the best single threshold",
    "ASC": "absolute Spearman correlation",
    "AUROC": "how often the class outranks other cells: 1 is the top, 0 the bottom, 0.5 the middle or both ends",
    "LMS": "latent matching score: the mean over classes, each with a dimension of its own",
    "MSAS": "most similar averaging score: the mean of each class's best score",
    "MSGS": "most similar gap score: the mean of the best score less the second best",
    "EMS": "exclusive matching score: like LMS, but dimensions that mark a class equally well share its score",
    "overall": "EMS less its chance level, if that was scored. It ranks embeddings, from 0 for noise to 1",
    "dims per class": "among about how many dimensions a class's score is shared",
    "MIG": "mutual information gap: how far each factor's best dimension is ahead of its second",
    "modularity": "how far each dimension is about one factor alone",
    "SAP": "separated attribute predictability: like MIG, by the share of variance explained",
    "DCI": "how far each dimension serves one factor, each factor needs one dimension, and forests predict the factors",
}


def print_legend(names: Iterable[str]) -> None:
    """A name such as LMS-SMI gets a line for each part."""
    words = {word for name in names for word in name.split("-")}
    for word, meaning in _MEANINGS.items():
        if word in words:
            print(f"{word}: {meaning}")
