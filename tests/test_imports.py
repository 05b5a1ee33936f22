import grimp

PACKAGE = "airflow_provider_contractforge_snowflake"


def test_no_two_modules_import_each_other_even_for_their_types():
    graph = grimp.build_graph(PACKAGE, cache_dir=None)
    modules = [name for name in graph.modules if not name.startswith(f"{PACKAGE}.local")]
    pairs = {(name, other) for name in modules for other in graph.find_modules_directly_imported_by(name)}
    assert len(pairs) > 100
    assert [pair for pair in pairs if pair[::-1] in pairs] == []
