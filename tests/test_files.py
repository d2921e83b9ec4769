from arcops.files import Log


def test_an_append_only_log_drops_nothing_and_reads_past_a_line_cut_short(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"a": 1}\n{"a": \n{"a": 2}')
    Log(path, append_only=True).add({"a": 3})
    assert path.read_text() == '{"a": 1}\n{"a": \n{"a": 2}\n{"a": 3}\n'
    assert list(Log(path, append_only=True)) == [{"a": 1}, {"a": 2}, {"a": 3}]
