"""Streamlit runs this again for every click."""

from stylecore.reports.dashboard import main

if __name__ == "__main__":
    main()
