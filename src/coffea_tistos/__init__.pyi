from . import toys as toys
from .background.categories import Categories as Categories
from .background.fitting import FitAndCount as FitAndCount
from .background.method import Count as Count
from .background.sidebands import Sidebands as Sidebands
from .background.splot import SPlot as SPlot
from .counts.counts import Counts as Counts
from .counts.histograms import counts_from_histograms as counts_from_histograms
from .counts.hits import classify_hits as classify_hits
from .counts.lumi_mask import LumiMask as LumiMask
from .efficiency.closure import closure as closure
from .efficiency.estimate import Efficiency as Efficiency, Estimate as Estimate
from .errors import InputError as InputError
from .maps.applying import apply_map as apply_map
from .maps.exports import to_correction as to_correction
from .maps.scale_factors import scale_factor as scale_factor
from .maps.systematics import Systematics as Systematics
from .maps.turn_on import TurnOn as TurnOn, fit_turn_on as fit_turn_on
from .measurement import Measurement as Measurement, read_counts as read_counts
from .pipeline import estimate as estimate
from .plots.figures import style as style
from .processor.efficiency import EfficiencyProcessor as EfficiencyProcessor
from .quantiles import equal_population_axes as equal_population_axes
from .result import Result as Result
from .selection.classifier import Classifier as Classifier
from .selection.control import Control as Control
from .selection.training import Training as Training
from .selection.variables import rank_variables as rank_variables
from .settings.axes import load_binning as load_binning
from .settings.look import Label as Label
from .settings.lookups import PileUp as PileUp
from .settings.model import Model as Model
from .settings.pairs import Pairs as Pairs
from .settings.trigger import PassFail as PassFail, TisTos as TisTos
from .stats.separation import (
    Sample as Sample,
    fraction_covariance as fraction_covariance,
    kendall_tau as kendall_tau,
    separation_power as separation_power,
)
from .stats.status import Status as Status
from .study.outcome import Outcome as Outcome
from .study.study import Study as Study

__version__: str
