"""The result of each task."""

from annreg.results.annotator_issues import AnnotatorIssues
from annreg.results.issues import LabelIssues
from annreg.results.multilabel_issues import MultiLabelIssues
from annreg.results.regression_issues import RegressionIssues
from annreg.results.single_label_issues import SingleLabelIssues

RESULTS: dict[str, type[LabelIssues]] = {
    "classes": SingleLabelIssues,
    "annotators": AnnotatorIssues,
    "multilabel": MultiLabelIssues,
    "regression": RegressionIssues,
}
