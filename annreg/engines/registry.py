"""The engines, by the names that ``method=`` takes."""

from annreg.engines.base import Engine
from annreg.engines.exact.engine import ExactEngine
from annreg.engines.ivf.engine import IvfEngine
from annreg.engines.knn import KnnEngine

ENGINES: dict[str, type[Engine]] = {
    engine.method: engine for engine in (ExactEngine, IvfEngine, KnnEngine)
}
