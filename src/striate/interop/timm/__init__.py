"""Networks that the timm project publishes, by Striate's own architectures or else by timm's."""

from striate.interop.timm.hub import is_pretrained
from striate.interop.timm.pretrained import Pretrained, load_pretrained

__all__ = ["Pretrained", "is_pretrained", "load_pretrained"]
