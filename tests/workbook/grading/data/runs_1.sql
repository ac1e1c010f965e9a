PRAGMA user_version = 1;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE runs (key TEXT PRIMARY KEY, ending TEXT, result TEXT);
INSERT INTO settings VALUES ('seed', '123456789');
INSERT INTO runs VALUES ('key', 'finished', '{"id": "01_one", "status": "failed", "points": 1, "max_points": 3, "title": "One", "ending": "finished", "seed": 123456789, "file": "one.py", "checks": [{"name": "test_a", "rule": "A.", "status": "passed", "points": 1, "max_points": 1, "hidden": false, "failure": null}, {"name": "test_b", "rule": "B.", "status": "failed", "points": 0, "max_points": 2, "hidden": false, "failure": {"message": "No.", "case": 1, "cases": 4, "situation": "", "line": 1, "code": "x", "printed": ""}}]}');
