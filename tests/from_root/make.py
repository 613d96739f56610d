"""Writes trees.root, with what only ROOT can write. Run it here, with PyROOT."""

import ROOT

ROOT.gInterpreter.Declare("""
struct Track { float pt; float eta; int hits; };
struct Vertex { float z; int hits; };

void write_trees() {
  TFile file("trees.root", "recreate");
  const int rows = 100;
  int run = 7, n;
  Long64_t event;
  float pt, score, jets[3], iso[3];
  Track track;
  Vertex vertex;

  TTree main("main", "");
  main.Branch("pt", &pt);
  main.Branch("run", &run);
  main.Branch("event", &event);
  main.Branch("nJet", &n);
  main.Branch("Jet_pt", jets, "Jet_pt[nJet]/F");
  main.Branch("iso_value", iso, "iso_value[nJet]/F");
  main.Branch("track", &track);
  main.Branch("vertex.", &vertex);
  main.SetAlias("momentum", "pt");
  main.SetAlias("doubled", "2 * momentum + track.eta");
  main.SetAlias("Jet_ratio", "Jet_pt / Jet_pt[0]");
  main.SetAlias("squared", "pt^2");
  main.SetAlias("endless", "endless + 1");
  for (int i = 0; i < rows; ++i) {
    pt = event = i, n = i % 3;
    track = {1000.f + i, 0.5f, 1}, vertex = {-1.f * i, 2};
    for (int j = 0; j < n; ++j) jets[j] = 40 - 10 * j, iso[j] = j;
    main.Fill();
  }
  main.Write();

  auto befriend = [&](const char* name, int entries, auto event_of) {
    TTree tree(name, "");
    tree.Branch("run", &run);
    tree.Branch("event", &event);
    tree.Branch("score", &score);
    for (int i = 0; i < entries; ++i) score = event = event_of(i), tree.Fill();
    tree.BuildIndex("run", "event");
    tree.Write();
  };
  befriend("indexed", 130, [](int i) { return i * 37 % 130; });
  befriend("lacking", rows, [](int i) { return i + 1; });
  befriend("repeating", 2 * rows, [](int i) { return i % rows; });
}
""")
ROOT.write_trees()
