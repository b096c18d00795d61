"""A third party's package, installed for one test."""


def install(folder, monkeypatch, module, source, entry_points):
    (folder / f"{module}.py").write_text(source)
    (info := folder / f"{module}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(folder)
