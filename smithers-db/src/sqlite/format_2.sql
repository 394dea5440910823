-- The facts in which a `<Try>` counts what it has caught.
CREATE INDEX smithers_nodes_caught ON smithers_nodes (slot)
    WHERE kind = 8 AND label = 'caught failures';

UPDATE smithers_format SET version = 2;
