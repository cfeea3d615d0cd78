import io
import zipfile

import pytest
from tests.problems import ODE

from pinnspec.drafts import (
    Draft,
    FileUse,
    get_packed_name,
    import_uploads,
    list_file_uses,
    list_spec_files,
    open_draft,
    pack_draft,
    plan_save,
)
from pinnspec.errors import InputError
from pinnspec.spec.document import load

WITH_DATA = ODE + "  data: [{file: readings.csv}]\n"


@pytest.fixture
def root(tmp_path):
    """A root directory with an old `readings.csv`, beside a file that is outside it."""
    root = tmp_path / "root"
    root.mkdir()
    (root / "readings.csv").write_bytes(b"old")
    (tmp_path / "outside.csv").write_bytes(b"outside")
    return root


def save_draft(draft, name, root, overwrite=False):
    plan = plan_save(draft, draft.load_document(root), name, root)
    plan.write_files(overwrite=overwrite)
    return plan.saved_draft


def test_draft_reads_only_inside_the_root(root, tmp_path):
    (root / "link.csv").symlink_to(tmp_path / "outside.csv")
    for name in ("../outside.csv", str(tmp_path / "outside.csv"), "link.csv"):
        with pytest.raises(InputError, match="outside the"):
            Draft(WITH_DATA.replace("readings.csv", name)).load_document(root)
        with pytest.raises(InputError, match="outside the"):
            open_draft(name, root)
    draft = Draft(WITH_DATA.replace("readings.csv", "../readings.csv"), "work/a.yaml")
    assert list_file_uses(draft, draft.load_document(root), root) == [
        FileUse("../readings.csv", None, "readings.csv", 3)
    ]


@pytest.mark.parametrize("name", ["readings.csv", "./readings.csv", "data/readings.csv"])
@pytest.mark.parametrize("order", [1, -1])
def test_upload_is_used_in_either_order_and_under_any_directory(root, name, order):
    draft = Draft.from_example("inverse_heat")
    for uploads in [{"readings.csv": b"new"}, {"a.yaml": WITH_DATA.replace("readings.csv", name).encode()}][::order]:
        draft, _ = import_uploads(draft, uploads, root)
    document = draft.load_document(root)
    assert document.files == {name: b"new"}
    assert list_file_uses(draft, document, root) == [FileUse(name, "readings.csv", None, 3)]


def test_upload_replaces_a_copied_file_but_never_stands_for_two(root):
    text = WITH_DATA.replace("readings.csv", "data/readings.csv")
    copied = Draft(text, attachments={"data/readings.csv": b"copied"})
    assert copied.with_uploads({"readings.csv": b"new"}).load_document(root).files == {"data/readings.csv": b"new"}
    both = Draft(text.replace("}]", "}, {file: readings.csv}]")).with_uploads({"readings.csv": b"new"})
    with pytest.raises(InputError, match="does not exist"):
        both.load_document(root)


def test_spec_saved_in_a_subdirectory_reads_adjacent_files_however_it_is_reopened(root):
    saved = save_draft(Draft(WITH_DATA).with_uploads({"readings.csv": b"new"}), "work/decay", root)
    assert saved == Draft(WITH_DATA, "work/decay.yaml") == open_draft(list_spec_files(root)[0], root)
    assert import_uploads(Draft(), {"decay.yaml": WITH_DATA.encode()}, root) == (saved, True)
    assert saved.load_document(root).files == {"readings.csv": b"new"}
    assert not plan_save(saved, saved.load_document(root), saved.file, root).contents
    assert save_draft(saved, "other/decay", root).load_document(root).files == {"readings.csv": b"new"}


def test_invalid_spec_is_saved_with_its_attachments(root):
    draft = Draft("problem: [", attachments={"a.csv": b"a"})
    plan_save(draft, None, "broken", root).write_files(overwrite=False)
    assert ((root / "broken.yaml").read_text(), (root / "a.csv").read_text()) == ("problem: [", "a")


def test_saving_overwrites_only_on_request(root):
    draft = Draft(WITH_DATA).with_uploads({"readings.csv": b"new"})
    with pytest.raises(InputError, match=r"readings\.csv"):
        save_draft(draft, "decay", root)
    assert {path.name: path.read_text() for path in root.iterdir()} == {"readings.csv": "old"}
    save_draft(draft, "decay", root, overwrite=True)
    assert (root / "readings.csv").read_text() == "new"


def test_saving_stays_inside_the_root(root, tmp_path):
    (root / "link").symlink_to(tmp_path)
    for name in ("../decay", str(tmp_path / "decay"), "link/decay", " ", "a\0b", "x" * 500):
        with pytest.raises(InputError):
            plan_save(Draft(ODE), None, name, root)


def test_downloaded_spec_runs_elsewhere_with_its_files_and_overrides(root, tmp_path):
    (root / "base.yaml").write_text(WITH_DATA.replace("}]", "}, {file: ../outside.csv}]"))
    (root / "decay.yaml").write_text("problem: base.yaml\n")
    original = load(root / "decay.yaml", ["training.steps=7", "problem.domain.t=[0, 2]"])
    draft = Draft.from_document(original)
    zipfile.ZipFile(io.BytesIO(pack_draft(draft))).extractall(tmp_path / "far/away")
    restored = load(tmp_path / "far/away/decay.yaml")
    assert get_packed_name(draft) == "decay.zip"
    assert restored.files == {"readings.csv": b"old", "outside.csv": b"outside"}
    assert (restored.spec.training.steps, restored.spec.problem.domain) == (7, original.spec.problem.domain)
