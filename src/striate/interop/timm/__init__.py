"""Networks that the timm project publishes, loaded with no PyTorch."""

from striate.interop.timm.hub import is_pretrained
from striate.interop.timm.pretrained import Pretrained, load_pretrained

__all__ = ["Pretrained", "is_pretrained", "load_pretrained"]
