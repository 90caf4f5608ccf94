"""The container for multi-view data, and the one gate through which all input passes."""

from viewfuse.data.container import Views
from viewfuse.data.gate import as_views

__all__ = ["Views", "as_views"]
