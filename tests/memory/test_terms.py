import pytest

from roundel_memory.terms import terms


@pytest.mark.parametrize(
    ("query", "text", "language"),
    [
        ("refunded", "Refunds", "english"),
        ("resume", "re\u0301sume\u0301", "english"),
        ("strasse", "Straße", "english"),
        ("Lodz", "Łódź", "english"),
        ("ERR-4012", "(err_4012)", "english"),
        ("4012", "ERR_4012", "english"),
        ("server", "HTTPServer", "english"),
        ("abc", "\uff21\uff22\uff23", "english"),
        ("hyphenation", "hyphen\u00adation", "english"),
        ("退款", "API的退款政策", "english"),
        ("api", "API的退款政策", "english"),
        ("Haus", "Häuser", "german"),
    ],
)
def test_a_text_has_every_term_of_a_query_that_should_find_it(query, text, language):
    assert set() < set(terms(query, language)) <= set(terms(text, language))


def test_an_identifier_is_more_than_its_parts():
    assert set(terms("ERR_4012")) - set(terms("err 4012")) == {"err_4012"}


def test_short_names_are_neither_dropped_nor_confused():
    assert terms("IT says it is C, C++17 or C#, not a#b") == ["it", "say", "c", "c++", "17", "c#", "b"]


def test_only_english_has_stop_words():
    assert (terms("what is the"), terms("the running", "none")) == ([], ["the", "running"])
