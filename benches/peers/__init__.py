"""Times us beside stock DataFusion, DuckDB, Polars and cuDF. docs/performance.md has the method.

sets/       the tables and the queries
engines/    how each engine loads a table, answers a query and rewrites a file
memory.py   times queries from memory to memory, with a process for each engine (worker.py)
disk.py     times sorts from file to file, in new processes (the shell, or rewrite.py)
verify.py   checks each answer
report.py   prints the tables, and summary.py does so for several saved runs (with chart.py)
"""
