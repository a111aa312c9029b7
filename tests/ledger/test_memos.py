from contextlib import closing

from cleanupd.ledger.database import Ledger
from cleanupd.ledger.state import load_memos, save_memos

DAY = 86400


def test_memo_lasts_while_it_is_used(tmp_path):
    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        memos = load_memos(ledger)
        memos.put("used", 1)
        memos.put("unused", 2)
        save_memos(ledger, memos, 0)
        for day in (5, 10):
            memos = load_memos(ledger)
            assert memos.get("used", int) == 1
            save_memos(ledger, memos, day * DAY)
        memos = load_memos(ledger)
    assert (memos.get("used", int), memos.get("unused", int), memos.get("used", str)) == (1, None, None)
