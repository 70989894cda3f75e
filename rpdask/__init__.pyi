from . import datasets as datasets
from . import plotting as plotting
from . import rpensemble as rpensemble
from .cells.reading import read_cells as read_cells
from .clusters.opening import job_script as job_script
from .clusters.opening import open_cluster as open_cluster
from .data.scale_check import ScaleWarning as ScaleWarning
from .estimators.auto import AutoRPEnsembleClassifier as AutoRPEnsembleClassifier
from .estimators.auto_regressor import AutoRPEnsembleRegressor as AutoRPEnsembleRegressor
from .estimators.classifier import RPEnsembleClassifier as RPEnsembleClassifier
from .estimators.classifier import delayed_blocks as delayed_blocks
from .estimators.clustering import RPEnsembleClustering as RPEnsembleClustering
from .estimators.convergence import error_by_blocks as error_by_blocks
from .estimators.discriminant import DiscriminantAnalysis as DiscriminantAnalysis
from .estimators.mixture import MixtureModel as MixtureModel
from .estimators.regressor import RPEnsembleRegressor as RPEnsembleRegressor
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.panels import fit_panel as fit_panel
from .persistence.archive import load as load
from .persistence.archive import save as save
from .persistence.pickles import load_pickle as load_pickle
from .studies.running import load_study as load_study
from .studies.running import run_study as run_study
from .tables.reader import read_table as read_table
from .tables.table import Table as Table

__version__: str
