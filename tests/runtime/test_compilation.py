from numba.core.caching import CacheImpl

from viewfuse._runtime.compilation import compiled


def test_loops_compile_where_no_cache_can_be_written(monkeypatch):
    def double(value):
        return 2 * value

    assert compiled(double).stats.cache_path
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])  # as with a read-only install and home
    assert compiled(double)(2) == 4
