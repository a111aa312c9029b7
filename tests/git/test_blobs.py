import zlib

from cleanupd.git.blobs import Blobs
from cleanupd.git.run import Git


def test_blob_that_git_lacks_or_has_damaged_is_never_vouched_for(app):
    git_dir = app.path / ".git"
    sound, damaged, lost = app.sh("git rev-parse main:.gitignore main:README main:lib/core.py").split()
    for blob in (damaged, lost):
        (git_dir / "objects" / blob[:2] / blob[2:]).unlink()
    (git_dir / "objects" / damaged[:2] / damaged[2:]).write_bytes(zlib.compress(b"blob 8\0An ape.\n"))
    blobs = Blobs(Git(), git_dir)

    assert blobs.of("main").keys() == {".gitignore", "README"}
    asked = ({sound, damaged}, {sound}, {damaged}, {sound, damaged})
    assert [blobs.are_intact(each) for each in asked] == [False, True, False, False]
