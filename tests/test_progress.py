from cutline.progress import notice


def test_a_notice_shows_control_characters_and_does_not_send_them(capsys):
    notice("red\x1b[31m.jpg\nnext line")
    assert capsys.readouterr().err == "red\\x1b[31m.jpg\nnext line\n"
