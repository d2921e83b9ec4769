import pytest

from arcops.models.addresses import ADDRESSES


@pytest.mark.parametrize("format", ADDRESSES)
def test_settings_are_read_back_from_where_each_format_puts_them(format):
    wire = ADDRESSES[format].wire
    body = wire.with_settings({"kept": 1}, {"temperature": 0.5, "top_p": 0.9})
    assert wire.read_request(body).settings == {"temperature": 0.5, "top_p": 0.9}
    assert wire.with_settings(body, {"temperature": None, "top_p": None}) == {"kept": 1}


def test_gemini_keeps_the_spelling_that_the_request_has():
    body = ADDRESSES["gemini"].wire.with_settings({"generation_config": {"top_p": 1}}, {"top_p": 0.5})
    assert body == {"generation_config": {"top_p": 0.5}}
