import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, mixed, needs, numbers

torch = needs("torch")
nn = torch.nn
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def network(n_outputs, *last):
    torch.manual_seed(0)
    layers = [
        nn.Linear(4, 8),
        nn.BatchNorm1d(8),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(8, n_outputs),
    ]
    return nn.Sequential(*layers, *last).double().to(DEVICE)


def as_function(module, link=lambda output: output):
    return lambda rows: (
        link(module.eval()(torch.tensor(rows, device=DEVICE))).detach().cpu().numpy()
    )


def test_a_network_in_training_mode_is_evaluated_and_restored():
    (X, y), module, seen = numbers(), network(1), set()
    module[1].eval()
    module.register_forward_pre_hook(
        lambda m, args: seen.add((m.training, torch.is_grad_enabled(), args[0].device.type))
    )
    state = {key: value.clone() for key, value in module.state_dict().items()}
    exp = cq.explain_fitted(module, X, y, n_jobs=2)
    assert seen == {(False, False, DEVICE)}
    assert [part.training for part in module] == [True, False, True, True, True]
    assert all(torch.equal(value, state[key]) for key, value in module.state_dict().items())
    assert_close(exp.values, naive.importance(as_function(module), X, y))


def test_modes_are_restored_after_an_error():
    module = network(1)
    module.register_forward_pre_hook(lambda _, args: 1 / 0 if len(args[0]) > 80 else None)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        cq.explain_fitted(module, *numbers())
    assert all(part.training for part in module.modules())


@pytest.mark.parametrize(
    ("task", "width", "last"),
    [("multi-class", 3, []), ("multi-class", 3, [nn.Softmax(1)]), ("multi-class", 3, [nn.LogSoftmax(1)]),
     ("binary", 1, []), ("binary", 1, [nn.Sigmoid()]), ("multi-label", 3, [])],
)  # fmt: skip
def test_logits_and_probabilities_give_the_brier_loss(task, width, last):
    X, y = numbers(task)
    link = (lambda output: output.softmax(1)) if task == "multi-class" else torch.sigmoid
    truth = np.eye(3)[y] if task == "multi-class" else y
    exp = cq.explain_fitted(network(width, *last), torch.tensor(X), torch.tensor(y))
    assert exp.settings["loss"] == "brier"
    assert_close(exp.values, naive.importance(as_function(network(width), link), X, truth))


def test_a_frame_is_cast_to_the_module_s_dtype():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"b": "Int64"})
    exp = cq.explain_fitted(network(1).float(), frame, y, grid="uniform")
    assert_close(exp.values, naive.importance(as_function(network(1)), X, y, grid="uniform"), 1e-5)
    with pytest.raises(TypeError, match="'town'"):
        cq.explain_fitted(network(1), mixed()[0][["size", "count", "flag", "town"]])


def test_an_embedding_gets_integers():
    module = nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(4, 1)).double().to(DEVICE)
    X = np.random.default_rng(0).integers(0, 5, (30, 2))
    assert_close(cq.explain_fitted(module, X).values, naive.importance(as_function(module), X))


def test_skorch_cross_validates_a_network_reproducibly():
    class Net(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))

    X, y = (part.astype(np.float32) for part in numbers(n=200))
    model = needs("skorch").NeuralNetRegressor(
        Net, max_epochs=30, lr=0.1, train_split=None, verbose=0
    )
    state = torch.get_rng_state()
    one, two = (cq.explain(model, X, y[:, None], cv=2, n_grid=5, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.values, two.values)
    assert one.settings["score"]["value"] > 0.5
    assert torch.equal(state, torch.get_rng_state())


def test_a_fitted_skorch_net_whose_weights_would_leak_is_refused():
    X, y = (part.astype(np.float32) for part in numbers())
    model = needs("skorch").NeuralNetRegressor(nn.Linear(4, 1), max_epochs=1, verbose=0)
    with pytest.raises(TypeError, match="module's class"):
        cq.explain(model.fit(X, y[:, None]), X, y[:, None])


@pytest.mark.parametrize("last", [[], [nn.Softmax(1)]])
def test_a_one_hot_target_scores_as_its_labels_do(last):
    (X, y), module = numbers("multi-class"), network(3, *last)
    assert_close(
        cq.explain_fitted(module, X, np.eye(3)[y]).values, cq.explain_fitted(module, X, y).values
    )


def test_logits_within_0_and_1_are_still_logits_and_the_guess_is_noted():
    class Shifted(nn.Linear):
        def forward(self, rows):
            return 0.5 + 0.05 * super().forward(rows)

    (X, y), module = numbers("binary"), Shifted(4, 1).double().to(DEVICE)
    exp = cq.explain_fitted(module, X, y)
    assert_close(exp.values, naive.importance(as_function(module, torch.sigmoid), X, y))
    assert "logits" in exp.notes[0]
    assert "logits" not in str(cq.explain_fitted(module, X, y, task="classification").notes)
