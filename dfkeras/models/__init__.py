"""The model families."""

from dfkeras.models.experimental.attention_classifier import AttentionClassifier
from dfkeras.models.experimental.deep import Deep
from dfkeras.models.experimental.head import Head
from dfkeras.models.experimental.landmarks import Landmarks
from dfkeras.models.experimental.latent_pose import LatentPose
from dfkeras.models.experimental.pose_disentangle import PoseDisentangle
from dfkeras.models.experimental.progressive import Progressive
from dfkeras.models.experimental.retrieval import Retrieval
from dfkeras.models.experimental.staged import Staged
from dfkeras.models.segmentation.segmenters import FANSeg, Segmenter, XSeg
from dfkeras.models.swap.amp import AMP
from dfkeras.models.swap.base import Swap, SwapModel
from dfkeras.models.swap.saehd import SAEHD, Quick96
from dfkeras.models.translation.base import Translator
from dfkeras.models.translation.cyclegan import CycleGAN
from dfkeras.models.translation.dcgan import DCGAN
from dfkeras.models.translation.gdwct import GDWCT
from dfkeras.models.translation.munit import MUNIT
from dfkeras.models.translation.shared_content import SharedContent
from dfkeras.models.translation.unit import UNIT

__all__ = [
    "AMP",
    "DCGAN",
    "GDWCT",
    "MUNIT",
    "SAEHD",
    "UNIT",
    "AttentionClassifier",
    "CycleGAN",
    "Deep",
    "FANSeg",
    "Head",
    "Landmarks",
    "LatentPose",
    "PoseDisentangle",
    "Progressive",
    "Quick96",
    "Retrieval",
    "Segmenter",
    "SharedContent",
    "Staged",
    "Swap",
    "SwapModel",
    "Translator",
    "XSeg",
]
