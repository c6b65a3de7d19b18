"""Pretrained models, as functions from a list of items to their vectors."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from annreg.inputs.images import read_image

TEXT_BATCH, IMAGE_BATCH = 64, 16
DECODED_PIXELS = 512  # Large photos are decoded at about this size, above any usual model's input.
Encoder = Callable[[Sequence[Any]], list[np.ndarray | None]]  # None for an unreadable item


@contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Embedding needs {error.name}. Install annreg's embed extra: pip install '.[embed]'"
        ) from None
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load the model {model!r}. Name one on the Hugging Face Hub, or a folder that "
            f"holds one. ({error})"
        ) from None


def identity_of(model: str) -> str | None:
    """It changes whenever the weights do. None for a model that is not downloaded yet."""
    if os.path.isdir(model):
        folder = Path(model).resolve()
        stats = ((path, path.stat()) for path in sorted(folder.rglob("*")) if path.is_file())
        return repr([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])
    with _loading(model):
        from huggingface_hub import try_to_load_from_cache

    for name in model, f"sentence-transformers/{model}":  # That library completes short names so.
        with suppress(ValueError):  # It is no valid name, which loading will say.
            if isinstance(path := try_to_load_from_cache(name, "config.json"), str):
                return f"{name} at {Path(path).parent.name}"
    return None


def text_encoder(model: str) -> Encoder:
    with _loading(model):
        from sentence_transformers import SentenceTransformer

        network = SentenceTransformer(model)  # It takes a GPU if there is one.
    return lambda texts: list(network.encode(texts, batch_size=TEXT_BATCH, show_progress_bar=False))


def _pooled(network: Any, pixels: Any) -> Any:
    """Not a transformer's pooler, whose weights are random in models trained to classify."""
    if hasattr(network, "get_image_features"):  # as in CLIP
        features = network.get_image_features(pixel_values=pixels)
        return getattr(features, "pooler_output", features)
    states = network(pixel_values=pixels).last_hidden_state
    if states.ndim == 4:  # image × channel × height × width
        return states.mean(dim=(2, 3))
    has_class_token = any("cls_token" in name for name, _ in network.named_parameters())
    return states[:, 0] if has_class_token else states.mean(dim=1)


def image_encoder(model: str) -> Encoder:
    with _loading(model):
        import torch
        from transformers import AutoImageProcessor, AutoModel

        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        network = AutoModel.from_pretrained(model).to(device).eval()
        processor = AutoImageProcessor.from_pretrained(model)

    def prepare(item: Any) -> Any:
        if (image := read_image(item, DECODED_PIXELS)) is None:
            return None
        # Named, since an image of 1 or 3 rows could be taken for one with its channels first.
        inputs = processor(
            np.asarray(image), input_data_format="channels_last", return_tensors="pt"
        )
        return inputs["pixel_values"]

    def encode(items: Sequence[Any]) -> list[np.ndarray | None]:
        with ThreadPoolExecutor() as pool:
            prepared = list(pool.map(prepare, items))
        if not (readable := [each for each in prepared if each is not None]):
            return [None] * len(items)
        with torch.inference_mode():
            pooled = _pooled(network, torch.cat(readable).to(device, network.dtype))
        vectors = iter(pooled.float().cpu().numpy())
        return [None if each is None else next(vectors) for each in prepared]

    return encode
