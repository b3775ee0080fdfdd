from unittest.mock import Mock

import pytest


@pytest.fixture
def after(monkeypatch):
    """`after(owner, name, action)` runs the action once, as the next call of that method is about to return."""
    actions = []

    def overtake(owner, name, action):
        method = getattr(owner, name)
        actions.append(action := Mock(side_effect=action))

        def overtaken(*arguments, **options):
            result = method(*arguments, **options)
            monkeypatch.setattr(owner, name, method)
            action()
            return result

        monkeypatch.setattr(owner, name, overtaken)

    yield overtake
    assert all(action.called for action in actions)
