"""The container for multi-view data, and the one gate through which all input passes."""

from viewfuse.views.container import Views
from viewfuse.views.gate import as_views

__all__ = ["Views", "as_views"]
