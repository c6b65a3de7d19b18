"""Build the large benchmark sets from Debian's dictionaries, with MiniLM.

    apt-get install wordnet-base dict-gcide dict-foldoc dict-freedict-eng-deu
    python -m benchmarks.build_sets FOLDER

``wordnet.npz`` has a sentence vector for each WordNet definition, and ``tokens1m.{X,y,gloss}.npy``
a million of their contextual word-piece vectors. Their label is the lexicographer file.
``sentences1m.{X,y}.npy`` has a million distinct sentences and phrases of all four dictionaries,
model-labelled. WordNet 3.0 is by Princeton University.
"""

import argparse
import gzip
import re
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

N_ROWS = 1_000_000
CHUNK = 4096
DICTIONARIES = ("gcide", "foldoc", "freedict-eng-deu")
# Sources, pronunciations and tags, each between its own marks; then loose braces and quotes.
ANNOTATIONS = r"\[[^]]*]", r"\\.*?\\", r"<.*?>", r"/.*?/", r'["{}]'
PHRASE_ENDS = r"[!.;?]\s", "\n\n", "--", "  - "
MIN_WORDS, MAX_PHRASE_TOKENS = 3, 32


def definitions(wordnet: Path) -> tuple[list[str], np.ndarray]:
    synsets = [
        line
        for part in ("noun", "verb", "adj", "adv")
        for line in (wordnet / f"data.{part}").read_text("utf-8").splitlines()
        if line[0].isdigit()
    ]
    texts = [line.partition("|")[2].strip() for line in synsets]
    return texts, np.array([line.split(maxsplit=2)[1] for line in synsets], dtype=np.int16)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float16)


def build_tokens(
    folder: Path, texts: list[str], labels: np.ndarray, model: SentenceTransformer
) -> None:
    model.max_seq_length = 128
    pieces = model.tokenizer.convert_ids_to_tokens(range(len(model.tokenizer)))
    is_word = np.array([piece.lstrip("#").isalnum() for piece in pieces])

    sentences, words = [], []
    for start in tqdm(range(0, len(texts), CHUNK)):
        chunk = texts[start : start + CHUNK]
        ids = model.tokenizer(chunk, truncation=True, max_length=128)["input_ids"]
        states = model.encode(chunk, batch_size=64, output_value="token_embeddings")
        for piece_ids, state in zip(ids, states, strict=True):
            sentences.append(unit_rows(state.numpy().mean(axis=0)))
            words.append(unit_rows(state.numpy()[is_word[piece_ids]]))

    source = np.repeat(np.arange(len(texts), dtype=np.int32), [len(each) for each in words])
    chosen = np.random.default_rng(0).choice(len(source), N_ROWS, replace=False)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "wordnet.npz", X=np.array(sentences), y_true=labels)
    np.save(folder / "tokens1m.X.npy", np.concatenate(words)[chosen])
    np.save(folder / "tokens1m.y.npy", labels[source[chosen]])
    np.save(folder / "tokens1m.gloss.npy", source[chosen])


def phrases(definitions: list[str], dictionaries: Path) -> list[str]:
    books, found = ["; ".join(definitions)], {}
    for name in DICTIONARIES:
        books.append(
            gzip.decompress((dictionaries / f"{name}.dict.dz").read_bytes()).decode(
                errors="replace"
            )
        )
    for book in books:
        for phrase in re.split("|".join(PHRASE_ENDS), re.sub("|".join(ANNOTATIONS), " ", book)):
            if len(phrase.split()) >= MIN_WORDS:
                found[" ".join(phrase.split())] = None
    return list(found)


def build_sentences(folder: Path, texts: list[str], model: SentenceTransformer) -> None:
    """Each label is drawn from what a logistic model of the WordNet set predicts."""
    rng, known = np.random.default_rng(0), np.load(folder / "wordnet.npz")
    labeller = LogisticRegression(C=10).fit(known["X"].astype(np.float32), known["y_true"])
    model.max_seq_length = MAX_PHRASE_TOKENS
    order, vectors, labels = rng.permutation(len(texts)), [], []
    for start in tqdm(range(0, len(texts), CHUNK)):
        chunk = [texts[row] for row in order[start : start + CHUNK]]
        vectors.append(unit_rows(model.encode(chunk, batch_size=256)))
        cumulative = labeller.predict_proba(vectors[-1].astype(np.float32)).cumsum(axis=1)
        labels.append((cumulative[:, :-1] < rng.random((len(chunk), 1))).sum(axis=1))
    np.save(folder / "sentences1m.X.npy", np.concatenate(vectors))
    np.save(folder / "sentences1m.y.npy", np.concatenate(labels).astype(np.int16))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--dictionaries", type=Path, default=Path("/usr/share/dictd"))
    arguments = parser.parse_args()
    glosses, files = definitions(arguments.wordnet)
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    build_tokens(arguments.folder, glosses, files, encoder)
    build_sentences(arguments.folder, phrases(glosses, arguments.dictionaries)[:N_ROWS], encoder)
