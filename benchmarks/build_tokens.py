"""Build the large benchmark sets from WordNet's definitions.

    apt-get install wordnet-base
    python -m benchmarks.build_tokens FOLDER

Writes ``wordnet.npz`` (one MiniLM sentence vector per definition) and ``tokens1m.{X,y,gloss}.npy``
(a million of their contextual word-piece vectors). The label is the lexicographer file.
WordNet 3.0 is by Princeton University.
"""

import argparse
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from tqdm import tqdm

N_TOKENS = 1_000_000
CHUNK = 4096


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


def build(folder: Path, wordnet: Path) -> None:
    texts, labels = definitions(wordnet)
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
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
    chosen = np.random.default_rng(0).choice(len(source), N_TOKENS, replace=False)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "wordnet.npz", X=np.array(sentences), y_true=labels)
    np.save(folder / "tokens1m.X.npy", np.concatenate(words)[chosen])
    np.save(folder / "tokens1m.y.npy", labels[source[chosen]])
    np.save(folder / "tokens1m.gloss.npy", source[chosen])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    arguments = parser.parse_args()
    build(arguments.folder, arguments.wordnet)
